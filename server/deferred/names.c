#include "server/deferred/names.h"

#include "server/deferred/folders.h"
#include "server/runtime/calls.h"
#include "store/names.h"

#include <stdio.h>

/* Exists while a name is locked, awaited or pinned. While it is pinned, programs are changing it on the disk.
 */
struct name_guard {
    struct name name;
    struct mutex mutex;
    unsigned users;
    unsigned pins;
    bool was_shared; /* It has had several pins at once, whose calls the disk may have taken in any order. */
    UT_hash_handle hh;
};

static struct peer_message about(struct peer_message message, const struct name *name)
{
    return with_tail(message, name->text, strlen(name->text));
}

int name_lock(struct tree *tree, const struct name *name, struct name_entry *entry)
{
    return peer_ask(tree->server, name_shard(name, tree->server->count),
                    about(TO_PEER(name_lock, name->folder, tree->number), name), entry, sizeof *entry);
}

void name_unlock(struct tree *tree, const struct name *name, enum entry_change change,
                 struct draft_place place)
{
    peer_post(tree->server, name_shard(name, tree->server->count),
              about(TO_PEER(name_unlock, name->folder, tree->number, change, place), name));
}

void name_unpin(struct tree *tree, const struct name *name, bool is_gone)
{
    peer_post(tree->server, name_shard(name, tree->server->count),
              about(TO_PEER(name_unpin, name->folder, tree->number, is_gone), name));
}

static struct name_guard *use_guard(struct tree *tree, uint64_t folder, const char *text)
{
    struct name name = {.folder = folder};
    struct name_guard *guard;

    memcpy(name.text, text, strnlen(text, NAME_MAX));
    /* NOLINTNEXTLINE(clang-analyzer-core.*): it cannot see that the key has been filled. */
    HASH_FIND(hh, tree->guards, &name, name_size(&name), guard);
    if (!guard) {
        guard = must_copy(&(struct name_guard){.name = name}, sizeof *guard);
        HASH_ADD(hh, tree->guards, name, name_size(&name), guard);
    }
    guard->users++;
    return guard;
}

static void unuse_guard(struct tree *tree, struct name_guard *guard)
{
    if (--guard->users > 0)
        return;
    HASH_DEL(tree->guards, guard);
    free(guard);
}

bool names_are_pinned(const struct tree *tree)
{
    const struct name_guard *guard = tree->guards;

    while (guard && guard->pins == 0)
        guard = guard->hh.next;
    return guard != NULL;
}

static bool get_value(const struct tree *tree, const struct name *name, struct name_value *value)
{
    const int error = tree->store ? name_store_get(tree->store, name, value) : -ENOENT;

    must(error == -ENOENT ? 0 : error);
    return !error;
}

static void put_value(struct tree *tree, const struct name *name, const struct name_value *value)
{
    char path[PATH_MAX];

    if (!folder_find(tree, name->folder))
        return;
    if (!tree->store) {
        names_path(path, tree->server->folder, tree->server->run, tree->server->rank, tree->number);
        must(name_store_open(path, &tree->store));
    }
    must(name_store_put(tree->store, name, value));
}

static bool is_shut(const struct folder *folder)
{
    while (folder && !folder->is_shut)
        folder = folder->parent;
    return folder != NULL;
}

/* A draft that its holder no longer has is on the disk, so a flush need not tell the shard. */
static struct name_entry look_up(const struct tree *tree, const struct folder *parent,
                                 const struct name_guard *guard)
{
    const struct folder *folder = folder_named(tree, &guard->name);
    struct name_value value;

    if (folder)
        return (struct name_entry){.kind = ENTRY_FOLDER, .place.id = folder->facts.id};
    if (guard->pins > 0 || !parent)
        return (struct name_entry){.kind = ENTRY_ON_DISK, .type = DT_UNKNOWN, .is_pinned = guard->pins > 0};
    if (!get_value(tree, &guard->name, &value))
        return (struct name_entry){.kind = parent->facts.is_listed ? ENTRY_FREE : ENTRY_UNLISTED};
    return value.id ? (struct name_entry){.kind = ENTRY_DRAFT, .place = {value.id, value.place}}
                    : (struct name_entry){.kind = ENTRY_ON_DISK, .type = (uint8_t)value.place};
}

int on_name_lock(struct request *request, const struct name_lock_message *message)
{
    struct tree *tree = &request->server->deferral->trees[message->tree];
    struct name_guard *guard = use_guard(tree, message->folder, request->tail);
    struct folder *parent;

    mutex_lock(&guard->mutex);
    while (is_shut(parent = folder_find(tree, message->folder)))
        task_wait(&tree->folders_changed);
    if (message->folder && !parent) {
        mutex_unlock(&guard->mutex);
        unuse_guard(tree, guard);
        return -ERR_OUTDATED;
    }
    if (parent)
        parent->locks++;
    const struct name_entry entry = look_up(tree, parent, guard);
    return reply_with(request, &entry, sizeof entry);
}

int on_name_unlock(struct request *request, const struct name_unlock_message *message)
{
    struct tree *tree = &request->server->deferral->trees[message->tree];
    struct name_guard *guard = use_guard(tree, message->folder, request->tail);

    guard->users--;
    if (message->change == ENTRY_SET)
        put_value(tree, &guard->name, &(struct name_value){message->place.id, message->place.address});
    if (message->change == ENTRY_ERASE)
        put_value(tree, &guard->name, NULL);
    if (message->change == ENTRY_PIN) {
        put_value(tree, &guard->name, &(struct name_value){0, DT_UNKNOWN});
        guard->was_shared = guard->pins++ > 0;
        guard->users++;
    }
    if (message->folder)
        folder_find(tree, message->folder)->locks--;
    mutex_unlock(&guard->mutex);
    unuse_guard(tree, guard);
    return 0;
}

int on_name_unpin(struct request *request, const struct name_unpin_message *message)
{
    struct tree *tree = &request->server->deferral->trees[message->tree];
    struct name_guard *guard = use_guard(tree, message->folder, request->tail);

    guard->users--;
    if (--guard->pins == 0 && message->is_gone && !guard->was_shared)
        put_value(tree, &guard->name, NULL);
    unuse_guard(tree, guard);
    return 0;
}

void name_list_add(struct name_list *list, uint64_t id, uint8_t type, const char *text)
{
    const size_t size = listed_name_size(text);

    if (list->length + size > list->room)
        list->bytes = must_have(realloc(list->bytes, list->room = 2 * list->room + size));
    struct listed_name *listed = memset(list->bytes + list->length, 0, size);
    listed->id = id;
    listed->type = type;
    memcpy(listed->text, text, strlen(text) + 1);
    list->length += size;
}

int on_names_on_disk(struct request *request, const struct names_on_disk_message *message)
{
    struct tree *tree = &request->server->deferral->trees[message->tree];
    struct name name = {.folder = message->folder};

    for (size_t at = 0; at < request->tail_length; at += listed_name_size(name.text)) {
        const struct listed_name *listed = (const void *)(request->tail + at);

        snprintf(name.text, sizeof name.text, "%s", listed->text);
        if (!get_value(tree, &name, &(struct name_value){0}))
            put_value(tree, &name, &(struct name_value){0, listed->type});
    }
    return 0;
}

static void add_if_draft(void *list, const struct name *name, struct name_value value)
{
    if (value.id)
        name_list_add(list, value.id, DT_REG, name->text);
}

int on_list_drafts(struct request *request, const struct list_drafts_message *message)
{
    const struct tree *tree = &request->server->deferral->trees[message->tree];
    struct name_list list = {0};

    must(tree->store ? name_store_list(tree->store, message->folder, add_if_draft, &list) : 0);
    reply_with(request, list.bytes, list.length);
    free(list.bytes);
    return 0;
}
