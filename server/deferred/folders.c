#include "server/deferred/folders.h"

#include "common/direct_calls.h"
#include "common/folders.h"
#include "server/deferred/inodes.h"
#include "server/member/catalog_writer.h"
#include "server/runtime/calls.h"
#include "store/names.h"

#include <stdio.h>

#define LEAST_JOURNAL_LIMIT MIB

struct folder *folder_find(const struct tree *tree, uint64_t id)
{
    struct folder *folder;

    HASH_FIND(hh, tree->by_id, &id, sizeof id, folder);
    return folder;
}

struct folder *folder_named(const struct tree *tree, const struct name *name)
{
    struct folder *folder;

    HASH_FIND(by_name, tree->by_name, name, name_size(name), folder);
    return folder;
}

static const char *text_of(const struct folder *folder)
{
    return folder->key + offsetof(struct name, text);
}

struct name folder_name(const struct folder *folder)
{
    struct name name = {.folder = folder->facts.parent};

    snprintf(name.text, sizeof name.text, "%s", text_of(folder));
    return name;
}

int folder_path(const struct tree *tree, const struct folder *folder, const char *text, char path[PATH_MAX])
{
    size_t length = strlen(tree->path) + (text ? 1 + strlen(text) : 0);

    for (const struct folder *at = folder; at->parent; at = at->parent)
        length += 1 + strlen(text_of(at));
    if (length >= PATH_MAX) {
        snprintf(path, PATH_MAX, "%s/.../%s", tree->path, text ? text : text_of(folder));
        return -ENAMETOOLONG;
    }
    path[length] = '\0';
    for (const struct folder *at = folder; text || at->parent; at = text ? at : at->parent, text = NULL) {
        const char *part = text ? text : text_of(at);

        length -= strlen(part) + 1;
        path[length] = '/';
        memcpy(path + length + 1, part, strlen(part)); /* NOLINT(bugprone-not-null-terminated-result) */
    }
    memcpy(path, tree->path, length);
    return 0;
}

bool folder_is_within(const struct folder *folder, const struct folder *top)
{
    while (folder && folder != top)
        folder = folder->parent;
    return folder != NULL;
}

struct folder *folder_after(const struct folder *folder, const struct folder *top)
{
    if (folder->children)
        return folder->children;
    while (folder != top && !folder->next)
        folder = folder->parent;
    return folder == top ? NULL : folder->next;
}

static struct catalog_entry entry_for(const struct tree *tree, const struct folder_facts *facts,
                                      const char *text)
{
    return (struct catalog_entry){.kind = CATALOG_FOLDER,
                                  .value = (uint16_t)tree->number,
                                  .text_length = (uint32_t)strlen(text),
                                  .file = facts->id,
                                  .stamp = facts->version,
                                  .size = facts->parent,
                                  .mtime_ns = facts->permissions,
                                  .key = {facts->group, facts->flush, facts->is_real}};
}

static int append_folder(const struct tree *tree, struct catalog *journal, const struct folder *folder)
{
    const struct catalog_entry entry = entry_for(tree, &folder->facts, text_of(folder));

    return catalog_append(journal, &entry, text_of(folder));
}

static int fill_journal(void *arg, struct catalog *fresh)
{
    const struct tree *tree = arg;
    int error =
        catalog_append(fresh, &(struct catalog_entry){.kind = CATALOG_START, .value = CATALOG_FORMAT}, NULL);

    FOR_EACH_FOLDER (folder, tree->root)
        error = error ? error : append_folder(tree, fresh, folder);
    return error;
}

static void own_folder(const struct tree *tree, char path[PATH_MAX])
{
    names_path(path, tree->server->folder, tree->server->run, tree->server->rank, tree->number);
}

static void note_in_journal(struct tree *tree, const struct folder *folder)
{
    char own[PATH_MAX];
    char path[PATH_MAX + sizeof FOLDER_JOURNAL];

    if (tree->journal.fd >= 0 && tree->journal.length < tree->journal_limit) {
        must(append_folder(tree, &tree->journal, folder));
        return;
    }
    own_folder(tree, own);
    mkdir(own, 0700);
    snprintf(path, sizeof path, "%s/" FOLDER_JOURNAL, own);
    must(catalog_rewrite(&tree->journal, path, fill_journal, tree));
    tree->journal_limit = 4 * tree->journal.length + LEAST_JOURNAL_LIMIT;
}

static void detach(struct tree *tree, struct folder *folder)
{
    HASH_DELETE(by_name, tree->by_name, folder);
    if (folder->parent)
        DL_DELETE(folder->parent->children, folder);
    free(folder->key);
}

static void attach(struct tree *tree, struct folder *folder, const char *text)
{
    struct name name = {.folder = folder->facts.parent};

    snprintf(name.text, sizeof name.text, "%s", text);
    folder->key = must_copy(&name, name_size(&name) + 1);
    /* NOLINTNEXTLINE(clang-analyzer-core.*): it cannot see that the key has been filled. */
    HASH_ADD_KEYPTR(by_name, tree->by_name, folder->key, name_size(&name), folder);
    folder->parent = folder_find(tree, name.folder);
    if (folder->parent)
        DL_APPEND(folder->parent->children, folder);
    else
        tree->root = folder;
}

/* Notes a scratch folder for removal at the stop. Server 0 removes all of them, so that it knows their order.
 */
static void note_if_temporary(struct tree *tree, const struct folder *folder)
{
    struct deferral *deferral = tree->server->deferral;
    char path[PATH_MAX];

    if (tree->server->rank == 0 && folder->facts.flush == FLUSH_OFF &&
        folder_path(tree, folder, NULL, path) == 0)
        APPEND(deferral->temporaries, deferral->temporary_count,
               (struct temporary){must_have(strdup(path)), 0, 0, tree->device});
}

int on_folder_put(struct request *request, const struct folder_put_message *message)
{
    struct tree *tree = &request->server->deferral->trees[message->tree];
    const struct folder_facts *facts = &message->facts;

    /* Word of its parent comes from another server, and may be slower. */
    while (facts->parent && !folder_find(tree, facts->parent))
        task_wait(&tree->folders_changed);
    struct folder *folder = folder_find(tree, facts->id);
    const bool is_made_real = folder && !folder->facts.is_real && facts->is_real;
    if (folder) {
        detach(tree, folder);
    } else {
        folder = NEW(struct folder);
        folder->facts.id = facts->id;
        HASH_ADD(hh, tree->by_id, facts.id, sizeof facts->id, folder);
    }
    folder->facts = *facts;
    attach(tree, folder, request->tail);
    note_in_journal(tree, folder);
    if (is_made_real) {
        inodes_note(tree->server, facts->id, facts->inode);
        note_if_temporary(tree, folder);
    }
    task_wake_all(&tree->folders_changed);
    return 0;
}

void folder_announce(struct tree *tree, struct folder_facts facts, const char *text)
{
    facts.version++;
    replies_free(tree->server, peer_call_all(tree->server, with_tail(TO_PEER(folder_put, tree->number, facts),
                                                                     text, strlen(text))));
}

void folder_announce_move(struct tree *tree, struct folder_facts facts, const struct name *to)
{
    facts.parent = to->folder;
    struct catalog_entry entry = entry_for(tree, &facts, to->text);

    entry.stamp++;
    must(catalog_note_deferred(tree->server, entry, to->text));
    folder_announce(tree, facts, to->text);
}

int folder_step_all(struct tree *tree, uint64_t folder, enum folder_step step, uint64_t *flags)
{
    struct packet **replies = peer_call_all(tree->server, TO_PEER(folder_step, folder, tree->number, step));
    uint64_t all = 0;

    for (int rank = 0; rank < tree->server->count; rank++)
        all |= replies[rank]->header.status ? 0 : *(const uint64_t *)replies[rank]->body;
    if (flags)
        *flags = all;
    return replies_result(tree->server, replies);
}

static void end_journal(struct tree *tree)
{
    char own[PATH_MAX];

    name_store_close(tree->store);
    tree->store = NULL;
    close(tree->journal.fd);
    tree->journal.fd = -1;
    tree->root = NULL;
    own_folder(tree, own);
    remove_flat_folder(own);
}

/* This server's shard keeps the names in the forgotten folders until the root goes. That does no harm, since
 * no id is used twice. */
void folder_forget(struct tree *tree, struct folder *top)
{
    const bool is_root = !top->parent;

    must(catalog_append(&tree->journal,
                        &(struct catalog_entry){.kind = CATALOG_FOLDER_GONE, .file = top->facts.id}, NULL));
    for (struct folder *folder = top, *parent; folder; folder = parent) {
        while (folder->children)
            folder = folder->children;
        parent = folder == top ? NULL : folder->parent;
        INVARIANT(!folder->drafts && folder->locks == 0);
        detach(tree, folder);
        HASH_DEL(tree->by_id, folder);
        free(folder);
    }
    if (is_root)
        end_journal(tree);
    task_wake_all(&tree->folders_changed);
}

int on_folder_path(struct request *request, const struct folder_path_message *message)
{
    const struct deferral *deferral = request->server->deferral;
    char path[PATH_MAX];

    for (const struct tree *tree = deferral->trees; tree < deferral->trees + deferral->tree_count; tree++) {
        const struct folder *folder = folder_find(tree, message->folder);

        if (folder)
            return folder_path(tree, folder, NULL, path) ?: reply_with(request, path, strlen(path));
    }
    return 0;
}
