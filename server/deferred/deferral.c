#include "server/deferred/deferral.h"

#include "common/clock.h"
#include "common/direct_calls.h"
#include "common/mark.h"
#include "common/paths.h"
#include "server/deferred/drafts.h"
#include "server/deferred/flusher.h"
#include "server/deferred/folders.h"
#include "server/deferred/real_folders.h"
#include "server/deferred/rounds.h"
#include "server/deferred/subtrees.h"
#include "server/deferred/visitors.h"
#include "server/member/catalog_writer.h"
#include "server/member/logs.h"
#include "server/runtime/calls.h"
#include "server/runtime/complaints.h"
#include "server/runtime/disk.h"
#include "server/runtime/peers.h"
#include "workflow/states.h"

#include <stdio.h>

#define POLL_SECONDS 1e-3

#define FOR_EACH_TREE(each, server)                                                                          \
    for (struct tree * (each) = (server)->deferral->trees;                                                   \
         (each) < (server)->deferral->trees + (server)->deferral->tree_count; (each)++)

/* The program may be about to make the folder, so the nearest one above it will do. */
static int examine_place(const char *path, struct file_facts *facts)
{
    char folder[PATH_MAX];
    int fd;

    snprintf(folder, sizeof folder, "%s", path);
    while ((fd = direct_open(AT_FDCWD, *folder ? folder : "/", O_PATH | O_DIRECTORY, 0)) == -ENOENT &&
           *folder)
        *strrchr(folder, '/') = '\0';
    const int error = fd < 0 ? fd : file_examine(fd, facts);
    if (fd >= 0)
        close(fd);
    return error;
}

static int refuse_folder(int error, const char *given, const char *why)
{
    return explain(error, "cannot defer creates in %s: %s. Correct UNIVISTOR_DEFER.", given, why);
}

/* Collective. */
static int add_tree(struct server *server, const char *given)
{
    struct deferral *deferral = server->deferral;
    struct tree *tree = &deferral->trees[deferral->tree_count];
    struct file_facts facts = {0};
    char path[PATH_MAX] = "";
    int error = path_resolve(given, path) ?: examine_place(path, &facts);
    const uint64_t sign = checksum(path, strlen(path)) ^ facts.key.system;
    const bool is_shared = peers_agree(server, sign) == sign;

    if (error)
        return refuse_folder(error, given, error_text(error));
    if (!is_shared)
        return refuse_folder(-EXDEV, given, "it is not the same folder on all nodes");
    if (strcmp(path, "/") == 0 || strchr(path, ':'))
        return refuse_folder(-EINVAL, given, "it is the root, or its real path has a colon");
    FOR_EACH_TREE (other, server) {
        if (path_is_within(path, other->path) || path_is_within(other->path, path))
            return refuse_folder(-EINVAL, given, "it overlaps another of those folders");
    }
    *tree = (struct tree){.server = server,
                          .number = deferral->tree_count++,
                          .path = must_have(strdup(path)),
                          .system = facts.key.system,
                          .device = facts.device,
                          .coherence = facts.traits.coherence,
                          .journal.fd = -1};
    tree_join_rounds(tree);
    return catalog_note_deferred(
        server, (struct catalog_entry){.kind = CATALOG_DEFERRED, .value = (uint16_t)tree->number}, path);
}

int deferral_start(struct server *server)
{
    const struct pool *pool = logs_pool(server);
    const char *list = server->settings.defer;
    const uint64_t sign = checksum(list, strlen(list));
    struct complaints complaints = {0};
    char given[PATH_MAX];

    server->deferral = NEW(struct deferral);
    if (peers_first_with(server, peers_agree(server, sign) != sign) < server->count)
        return explain(-EINVAL, "the servers differ in UNIVISTOR_DEFER. Give it as absolute paths.");
    server->deferral->memory = pool->memory;
    server->deferral->slabs =
        must_have(slabs_create(pool->memory, *list ? pool->tiers[TIER_DRAM].capacity : 0));
    if (*list && server->rank == 0 && !settings_allow_drafts(&server->settings))
        log_warning("UNIVISTOR_DEFER defers nothing with flush=sync, two copies, max_lag, laminate, a "
                    "workflow, or a tier "
                    "other than dram.");
    while (path_list_next(&list, given))
        complain(&complaints, add_tree(server, given));
    return complaints_result(&complaints);
}

static int step_all(struct server *server, enum deferral_step step)
{
    return server->deferral->tree_count > 0
               ? replies_result(server, peer_call_all(server, TO_PEER(deferral_step, step)))
               : 0;
}

int deferral_flush(struct server *server, enum flush_scope scope)
{
    struct complaints complaints = {0};

    complain(&complaints, step_all(server, scope == SCOPE_DUE ? DEFERRAL_FLUSH_DUE : DEFERRAL_FLUSH));
    FOR_EACH_TREE (tree, server)
        complain(&complaints, tree_release(tree));
    if (scope != SCOPE_ALL_QUIET)
        complain(&complaints, step_all(server, DEFERRAL_NEW_DIVERSIONS));
    return complaints_result(&complaints);
}

int deferral_discard(struct server *server)
{
    step_all(server, DEFERRAL_DISCARD);
    FOR_EACH_TREE (tree, server) {
        if (tree->root && tree->root->facts.is_marked)
            tree_change_mark(tree, false);
    }
    return 0;
}

void deferral_remove_scratch(struct server *server)
{
    step_all(server, DEFERRAL_REMOVE_FILES);
    step_all(server, DEFERRAL_REMOVE_FOLDERS);
}

int deferral_diversions(struct server *server)
{
    return step_all(server, DEFERRAL_DIVERSIONS);
}

static int flush_trees(struct server *server, enum flush_choice choice)
{
    struct complaints complaints = {0};

    FOR_EACH_TREE (tree, server) {
        complain(&complaints, tree->root ? drafts_flush(tree, tree->root->facts.id, choice) : 0);
        complain(&complaints, own_folders_flush(tree, choice));
    }
    while (server->deferral->closing > 0)
        task_sleep(POLL_SECONDS);
    return complaints_result(&complaints);
}

/* What is being written is finished first, so that no part of a file stays. */
static void discard_drafts(struct tree *tree)
{
    tree->has_due_folders = false;
    while (tree->behind > 0) {
        FOR_EACH_FOLDER (folder, tree->root) {
            for (struct draft *draft = folder->drafts, *next; draft; draft = next) {
                next = draft->next;
                if (draft_is_idle(tree->server, draft, false))
                    draft_remove(tree->server, draft);
            }
        }
        task_sleep(POLL_SECONDS);
    }
}

static int remove_temporary(void *arg)
{
    const struct temporary *temporary = arg;

    if (temporary->inode == 0)
        return direct_unlink(AT_FDCWD, temporary->path, AT_REMOVEDIR);
    const int fd = direct_open(AT_FDCWD, temporary->path, O_PATH | O_NOFOLLOW, 0);
    struct file_key key;
    const bool is_same = fd >= 0 && file_describe(fd, &key, NULL) == 0 && key.inode == temporary->inode &&
                         key.birth == temporary->birth;
    if (is_same)
        mark_remove_sidecar(fd, NULL);
    if (fd >= 0)
        close(fd);
    return is_same ? direct_unlink(AT_FDCWD, temporary->path, 0) : 0;
}

/* This goes backwards, since a folder was made real, and listed, before those in it. */
static void remove_temporaries(struct server *server, bool takes_folders)
{
    for (size_t i = server->deferral->temporary_count; i-- > 0;) {
        struct temporary temporary = server->deferral->temporaries[i];

        if ((temporary.inode == 0) == takes_folders)
            disk_run(server, temporary.lane, remove_temporary, &temporary);
    }
}

static int tell_of_diversion(struct deferral *deferral, bool only_once)
{
    if (!deferral->diversion || (only_once && deferral->has_told_diversion))
        return 0;
    deferral->has_told_diversion = true;
    return explain(-ERR_DIVERTED, "%s", deferral->diversion);
}

int on_deferral_step(struct request *request, const struct deferral_step_message *message)
{
    struct server *server = request->server;

    switch (message->step) {
    case DEFERRAL_FLUSH_DUE:
    case DEFERRAL_FLUSH:
        return flush_trees(server, message->step == DEFERRAL_FLUSH ? CHOOSE_BEHIND : CHOOSE_DUE);
    case DEFERRAL_DISCARD:
        FOR_EACH_TREE (tree, server)
            discard_drafts(tree);
        return 0;
    case DEFERRAL_REMOVE_FILES:
    case DEFERRAL_REMOVE_FOLDERS:
        remove_temporaries(server, message->step == DEFERRAL_REMOVE_FOLDERS);
        return 0;
    case DEFERRAL_NEW_DIVERSIONS:
    case DEFERRAL_DIVERSIONS:
        return tell_of_diversion(server->deferral, message->step == DEFERRAL_NEW_DIVERSIONS);
    }
    return -EINVAL;
}

int on_await_drafts(struct request *request, const struct await_drafts_message *message)
{
    int error = 0;

    FOR_EACH_TREE (tree, request->server)
        error = error ? error : drafts_await(tree, message->patience);
    return error;
}

int deferral_await(struct server *server, const struct session *session, double patience)
{
    return visitor_await(server, session, patience);
}

void deferral_end_session(struct server *server, const struct session *session, unsigned closes,
                          bool has_departed)
{
    visitor_end(server, session, closes, has_departed);
}

struct deferral_totals deferral_totals(const struct server *server)
{
    struct deferral_totals totals = {.made = server->deferral->made,
                                     .made_real = server->deferral->made_real};

    FOR_EACH_TREE (tree, server) {
        totals.files += tree->count;
        totals.bytes += tree->dirty_bytes;
        totals.lag = fmax(totals.lag, tree->due ? seconds_now() - tree->due->closed_at : 0);
        FOR_EACH_FOLDER (folder, tree->root)
            totals.folders += !folder->facts.is_real && file_home(folder->facts.id) == server->rank;
    }
    return totals;
}

static struct list_entry entry_of(const struct draft *draft)
{
    const uint64_t size = draft->head.size;
    const enum workflow_state state = draft->state >= DRAFT_BEING_WRITTEN ? STATE_FLUSHING
                                      : !draft->openers                   ? STATE_WRITE_DONE
                                      : draft->openers->writers > 0       ? STATE_WRITING
                                                                          : STATE_READING;
    struct list_entry entry = {.file = draft->head.id, .size = size, .dirty = size, .bytes[TIER_DRAM] = size};

    snprintf(entry.state, sizeof entry.state, "%s", state_name(state));
    return entry;
}

void deferral_each(const struct server *server,
                   void (*visit)(void *arg, struct list_entry entry, const char *path, const char *failure),
                   void *arg)
{
    char path[PATH_MAX];

    FOR_EACH_TREE (tree, server) {
        FOR_EACH_FOLDER (folder, tree->root) {
            for (const struct draft *draft = folder->drafts; draft; draft = draft->next) {
                draft_path(server, draft, path);
                visit(arg, entry_of(draft), path, draft->has_failed && tree->failure ? tree->failure : "");
            }
        }
    }
}
