#include "server/deferred/drafts.h"

#include "common/clock.h"
#include "common/file_time.h"
#include "server/deferred/folders.h"
#include "server/deferred/names.h"
#include "server/member/logs.h"
#include "server/runtime/calls.h"
#include "server/space/own_chunks.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#define GRANT_POLL_SECONDS 1e-3

static uint64_t most_slabs(const struct server *server)
{
    return logs_pool(server)->tiers[TIER_DRAM].capacity / 2;
}

static bool may_add_slab(const struct server *server, enum tier tier)
{
    (void)tier;
    return slabs_count(server->deferral->slabs) < most_slabs(server);
}

uint64_t slot_take(struct server *server, uint64_t size)
{
    struct chunk_reply given;
    uint64_t address;

    while ((address = slabs_take(server->deferral->slabs, size)) == NO_SLOT &&
           own_chunk_take(server, TIER_DRAM, may_add_slab, &given))
        slabs_add(server->deferral->slabs, given.address / CHUNK_BYTES, (uint32_t)given.generation);
    return address;
}

void slot_give_back(struct server *server, uint64_t address)
{
    if (address != NO_SLOT && slabs_give_back(server->deferral->slabs, address))
        own_chunk_give_back(server, address);
}

bool drafts_are_crowded(const struct server *server)
{
    return slabs_count(server->deferral->slabs) > max_u64(1, most_slabs(server) / 2);
}

struct draft *draft_find(const struct server *server, struct draft_place place)
{
    if (!slot_is_for_head(server->deferral->slabs, place.address))
        return NULL;
    struct draft *draft = (struct draft *)(server->deferral->memory + place.address);
    return draft->head.id == place.id ? draft : NULL;
}

struct draft_place draft_place_of(const struct server *server, const struct draft *draft)
{
    return (struct draft_place){draft->head.id, (uint64_t)((const char *)draft - server->deferral->memory)};
}

char *draft_bytes(const struct server *server, const struct draft *draft)
{
    return server->deferral->memory + (draft->head.bytes == NO_SLOT ? 0 : draft->head.bytes);
}

static struct draft_name *name_at(const struct server *server, uint64_t address)
{
    return (struct draft_name *)(server->deferral->memory + address);
}

struct draft_status draft_status(const struct draft *draft)
{
    const struct draft_head *head = &draft->head;

    return (struct draft_status){.id = head->id,
                                 .size = __atomic_load_n(&head->size, __ATOMIC_ACQUIRE),
                                 .atime_ns = head->atime_ns,
                                 .mtime_ns = head->mtime_ns,
                                 .ctime_ns = head->ctime_ns,
                                 .mode = S_IFREG | head->permissions,
                                 .group = head->group,
                                 .links = draft->folder != NULL};
}

int draft_path(const struct server *server, const struct draft *draft, char path[PATH_MAX])
{
    const struct tree *tree = draft_tree(server, draft);

    if (draft->folder)
        return folder_path(tree, draft->folder, name_at(server, draft->head.name)->text, path);
    snprintf(path, PATH_MAX, "%s/" DELETED_PREFIX "%016" PRIx64 "-%" PRIx64, tree->path, server->run,
             draft->head.id);
    return 0;
}

void tree_ask_for_release(struct tree *tree)
{
    if (!tree->has_asked_for_release)
        peer_post(tree->server, name_shard(ROOT_NAME, tree->server->count),
                  TO_PEER(release_tree, tree->number, false));
    tree->has_asked_for_release = true;
}

/* Adds the draft to the totals of its tree and folder, or with a `change` of -1 takes it out. */
static void count(struct tree *tree, const struct draft *draft, int change)
{
    const bool is_behind = draft->head.flush != FLUSH_OFF;

    if (!draft->folder)
        return;
    tree->count += (uint64_t)change;
    tree->behind += (uint64_t)(is_behind * change);
    tree->manual += (uint64_t)((draft->head.flush == FLUSH_MANUAL) * change);
    tree->dirty_bytes += draft->state == DRAFT_GRANTED ? 0 : (uint64_t)((int64_t)draft->head.size * change);
    draft->folder->behind += (uint64_t)(is_behind * change);
}

uint64_t draft_name_make(struct server *server, const struct name *name)
{
    const uint64_t address = slot_take(server, sizeof(struct draft_name) + strlen(name->text) + 1);

    if (address != NO_SLOT) {
        name_at(server, address)->folder = name->folder;
        name_at(server, address)->number = server_new_number(server);
        memcpy(name_at(server, address)->text, name->text, strlen(name->text) + 1);
    }
    return address;
}

void draft_set_name(struct server *server, struct draft *draft, uint64_t name)
{
    struct tree *tree = draft_tree(server, draft);
    const uint64_t old = draft->head.name;

    count(tree, draft, -1);
    if (draft->folder)
        DL_DELETE(draft->folder->drafts, draft);
    COMMIT(draft->head.name, name);
    draft->folder = name == NO_SLOT ? NULL : folder_find(tree, name_at(server, name)->folder);
    if (draft->folder)
        DL_APPEND(draft->folder->drafts, draft);
    else
        draft_set_due(server, draft, false);
    count(tree, draft, 1);
    slot_give_back(server, old);
    if (tree->count == 0 || (tree->behind == 0 && draft->head.flush != FLUSH_OFF))
        tree_ask_for_release(tree);
}

struct draft *draft_make(struct tree *tree, const struct name *name, struct draft_head head)
{
    struct server *server = tree->server;
    const uint64_t stored_name = draft_name_make(server, name);
    const uint64_t address = stored_name == NO_SLOT ? NO_SLOT : slot_take(server, HEAD_SIZE);

    if (address == NO_SLOT) {
        slot_give_back(server, stored_name);
        return NULL;
    }
    struct draft *draft = (struct draft *)(server->deferral->memory + address);
    head.name = head.bytes = NO_SLOT;
    head.atime_ns = head.mtime_ns = head.ctime_ns = file_clock_ns();
    head.tree = (uint8_t)tree->number;
    head.is_unclosed = true;
    *draft = (struct draft){.head = head};
    COMMIT(draft->head.id, server_new_id(server));
    draft_set_name(server, draft, stored_name);
    server->deferral->made++;
    if (server->deferral->last_size > 0)
        draft_move_bytes(server, draft, slabs_take(server->deferral->slabs, server->deferral->last_size));
    return draft;
}

void draft_move_bytes(struct server *server, struct draft *draft, uint64_t slot)
{
    const uint64_t old = draft->head.bytes;

    if (slot == NO_SLOT)
        return;
    memcpy(server->deferral->memory + slot, draft_bytes(server, draft), draft->head.size);
    COMMIT(draft->head.bytes, slot);
    draft->head.room_bits = (uint8_t)__builtin_ctzll(slot_size(server->deferral->slabs, slot));
    slot_give_back(server, old);
}

void draft_grant(struct server *server, struct draft *draft)
{
    if (!draft->openers->is_creators || draft->head.bytes == NO_SLOT || server->is_stopping)
        return;
    count(draft_tree(server, draft), draft, -1);
    draft->state = DRAFT_GRANTED;
    count(draft_tree(server, draft), draft, 1);
    draft->grant = grant_for(server->run, draft->head.id);
}

bool draft_is_idle(struct server *server, struct draft *draft, bool is_writer_gone)
{
    uint64_t grant = grant_for(server->run, draft->head.id);

    if (draft->state == DRAFT_GRANTED &&
        (atomic_compare_exchange_strong(&draft->grant, &grant, 0) || is_writer_gone)) {
        count(draft_tree(server, draft), draft, -1);
        draft->state = DRAFT_IDLE;
        draft->grant = 0;
        count(draft_tree(server, draft), draft, 1);
    }
    return draft->state == DRAFT_IDLE;
}

void draft_await_change(struct server *server, const struct draft *draft)
{
    if (draft->state == DRAFT_GRANTED)
        task_sleep(GRANT_POLL_SECONDS);
    else
        task_wait(&draft_tree(server, draft)->drafts_changed);
}

void draft_set_size(struct server *server, struct draft *draft, uint64_t size)
{
    count(draft_tree(server, draft), draft, -1);
    COMMIT(draft->head.size, (uint32_t)size);
    count(draft_tree(server, draft), draft, 1);
}

void draft_set_flush(struct server *server, struct draft *draft, enum flush_mode flush)
{
    count(draft_tree(server, draft), draft, -1);
    draft->head.flush = (uint8_t)flush;
    count(draft_tree(server, draft), draft, 1);
}

void draft_set_due(struct server *server, struct draft *draft, bool is_due)
{
    struct tree *tree = draft_tree(server, draft);

    if (draft->due_prev)
        DL_DELETE2(tree->due, draft, due_prev, due_next);
    draft->due_prev = NULL;
    if (is_due)
        DL_APPEND2(tree->due, draft, due_prev, due_next);
}

void draft_end_rewriting(struct server *server, struct draft *draft)
{
    if (draft->openers && draft->openers->is_rewritten) {
        draft_tree(server, draft)->rewrites--;
        draft->openers->is_rewritten = false;
    }
}

void draft_remove(struct server *server, struct draft *draft)
{
    const uint64_t bytes = draft->head.bytes;
    const uint64_t address = draft_place_of(server, draft).address;

    task_wake_all(&draft_tree(server, draft)->drafts_changed);
    draft_end_rewriting(server, draft);
    if (draft->openers)
        free(draft->openers->servers);
    free(draft->openers);
    COMMIT(draft->head.id, 0);
    draft_set_name(server, draft, NO_SLOT);
    slot_give_back(server, bytes);
    slot_give_back(server, address);
}
