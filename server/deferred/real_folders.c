#include "server/deferred/real_folders.h"

#include "common/direct_calls.h"
#include "common/mark.h"
#include "flush/drafts.h"
#include "server/deferred/drafts.h"
#include "server/deferred/folders.h"
#include "server/deferred/names.h"
#include "server/member/share.h"
#include "server/member/views.h"
#include "server/runtime/calls.h"
#include "server/runtime/complaints.h"
#include "server/runtime/disk.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdio.h>
#include <sys/xattr.h>

#define SIDE_BY_SIDE 16
#define NAMES_AT_ONCE 8192
#define MOST_ACL_ENTRIES 256

/* Locks the name that the folder has now. NULL, without a lock, if it has gone. */
static struct folder *lock_folder(struct tree *tree, uint64_t id, struct name *name)
{
    struct name_entry entry;

    for (const struct folder *folder; (folder = folder_find(tree, id)); task_sleep(1e-3)) {
        *name = folder_name(folder);
        if (name_lock(tree, name, &entry) != 0)
            continue;
        if (entry.kind == ENTRY_FOLDER && entry.place.id == id)
            return folder_find(tree, id);
        name_leave(tree, name);
    }
    return NULL;
}

void tree_note_diversion(struct tree *tree, const char *path, const char *beside)
{
    struct deferral *deferral = tree->server->deferral;

    explain(-ERR_DIVERTED,
            "something else has made %s while the cache had that name. It stays, and ours is %s.", path,
            beside);
    must_set_text(&deferral->diversion, explanation(-ERR_DIVERTED));
    deferral->has_told_diversion = false;
    log_warning("%s", deferral->diversion);
}

void tree_await_view(const struct tree *tree, const char *path)
{
    char below[PATH_MAX + 1];

    snprintf(below, sizeof below, "%s/", path);
    const double wait = tree->coherence == TIMED ? view_folder_wait(tree->server, below) : 0;
    if (wait > 0)
        task_sleep(wait);
}

static int make_on_disk(void *job)
{
    return draft_folder_make(job);
}

static int make_locked_folder(struct tree *tree, const struct folder *folder)
{
    struct folder_facts facts = folder->facts;
    struct folder_job job = {
        .run = tree->server->run, .id = facts.id, .permissions = facts.permissions, .group = facts.group};
    char path[PATH_MAX];
    int error = folder_path(tree, folder, NULL, path);

    memcpy(job.path, path, strlen(path) + 1);
    tree_await_view(tree, path);
    error = error ? error : disk_run(tree->server, tree->device, make_on_disk, &job);
    if (error)
        return explain(
            error,
            "cannot make the folder %s: %s.\n           What is in it is safe in the cache. Mend that, "
            "then run `univistor flush`.",
            path, error_text(error));
    if (job.is_beside)
        tree_note_diversion(tree, path, job.path);
    shares_count_progress(tree->server, tree->system);
    facts.is_real = true;
    facts.inode = job.inode;
    folder_announce(tree, facts, strrchr(job.path, '/') + 1);
    tree_ask_for_release(tree);
    return 0;
}

int folder_make_real(struct tree *tree, uint64_t id)
{
    struct name name;
    int error = 0;

    for (const struct folder *folder; !error && (folder = folder_find(tree, id)) && !folder->facts.is_real;) {
        while (!folder->parent->facts.is_real)
            folder = folder->parent;
        if (!(folder = lock_folder(tree, folder->facts.id, &name)))
            continue;
        if (!folder->facts.is_real && folder->parent->facts.is_real)
            error = make_locked_folder(tree, folder);
        name_leave(tree, &name);
    }
    return error;
}

struct making {
    struct tree *tree;
    uint64_t *ids;
    size_t count;
    size_t next;
    struct complaints complaints;
};

static void make_some(void *arg, size_t index)
{
    struct making *making = arg;

    (void)index;
    while (making->next < making->count)
        complain(&making->complaints, folder_make_real(making->tree, making->ids[making->next++]));
}

int folders_make_real(struct tree *tree, uint64_t top,
                      bool (*is_wanted)(const struct tree *, const struct folder *))
{
    struct making making = {.tree = tree};
    struct folder *first = folder_find(tree, top);

    FOR_EACH_FOLDER (folder, first) {
        if (!folder->facts.is_real && is_wanted(tree, folder))
            APPEND(making.ids, making.count, folder->facts.id);
    }
    task_for_each(min_u64(making.count, SIDE_BY_SIDE), make_some, &making);
    free(making.ids);
    return complaints_result(&making.complaints);
}

struct examination {
    char path[PATH_MAX];
    uint64_t device;
    struct folder_facts facts;
};

/* The group's bits are those of the mask, which comes after the group's own entry. */
static int32_t default_acl_umask(const char *path)
{
    struct {
        struct posix_acl_xattr_header header;
        struct posix_acl_xattr_entry entries[MOST_ACL_ENTRIES];
    } acl;
    const ssize_t length = lgetxattr(path, "system.posix_acl_default", &acl, sizeof acl);
    unsigned allowed = 0;

    if (length <= (ssize_t)sizeof acl.header)
        return -1;
    for (size_t i = 0; i < ((size_t)length - sizeof acl.header) / sizeof *acl.entries; i++) {
        const unsigned tag = le16toh(acl.entries[i].e_tag);
        const unsigned shift = tag == ACL_USER_OBJ ? 6 : tag == ACL_OTHER ? 0 : 3;

        if (tag != ACL_USER && tag != ACL_GROUP)
            allowed = (allowed & ~(7U << shift)) | (le16toh(acl.entries[i].e_perm) & 7U) << shift;
    }
    return (int32_t)(~allowed & ACCESSPERMS);
}

static int examine(void *arg)
{
    struct examination *seen = arg;
    struct stat status;
    const int error = direct_stat(AT_FDCWD, seen->path, &status, AT_SYMLINK_NOFOLLOW);

    if (error || !S_ISDIR(status.st_mode))
        return -ENOTDIR;
    seen->facts.permissions = status.st_mode & S_ISGID;
    if (faccessat(AT_FDCWD, seen->path, W_OK | X_OK, AT_EACCESS) == 0)
        seen->facts.permissions |= S_IWUSR | S_IXUSR;
    else if (faccessat(AT_FDCWD, seen->path, X_OK, AT_EACCESS) == 0)
        seen->facts.permissions |= S_IXUSR;
    seen->facts.group = status.st_gid;
    seen->facts.acl_umask = default_acl_umask(seen->path);
    seen->facts.is_plain = status.st_dev != seen->device;
    return 0;
}

bool folder_adopt(struct tree *tree, const struct name *name)
{
    struct examination seen = {.device = tree->device, .facts = {.parent = name->folder, .is_real = true}};
    struct name_entry entry;
    int error = 0;

    if (name_lock(tree, name, &entry) != 0)
        return true;
    const struct folder *parent = folder_find(tree, name->folder);
    if ((entry.kind == ENTRY_ON_DISK || entry.kind == ENTRY_UNLISTED) && !entry.is_pinned) {
        if (parent)
            error = folder_path(tree, parent, name->text, seen.path);
        else
            snprintf(seen.path, sizeof seen.path, "%s", tree->path);
        tree_await_view(tree, seen.path);
        error = error ? error : disk_run(tree->server, tree->device, examine, &seen);
        seen.facts.id = server_new_id(tree->server);
        if (!error)
            folder_announce(tree, seen.facts, name->text);
        tree->has_asked_for_release &= name->folder != 0;
        tree_ask_for_release(tree);
    }
    name_leave(tree, name);
    return !error;
}

struct reading {
    struct tree *tree;
    char path[PATH_MAX];
    uint64_t folder;
    DIR *entries;
    bool is_over;
    struct name_list *by_shard;
};

static int read_names(void *arg)
{
    struct reading *reading = arg;
    struct name name = {.folder = reading->folder};
    int error = 0;

    if (!reading->entries && !(reading->entries = opendir(reading->path)))
        return -errno;
    for (int count = 0; count < NAMES_AT_ONCE && !reading->is_over; count++) {
        errno = 0;
        const struct dirent *entry = readdir(reading->entries);

        reading->is_over = !entry;
        error = entry ? 0 : -errno;
        if (!entry || strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        snprintf(name.text, sizeof name.text, "%s", entry->d_name);
        name_list_add(&reading->by_shard[name_shard(&name, reading->tree->server->count)], 0, entry->d_type,
                      name.text);
    }
    if (reading->is_over)
        closedir(reading->entries);
    return error;
}

static void send_names(void *arg, size_t rank)
{
    const struct reading *reading = arg;
    struct name_list *list = &reading->by_shard[rank];

    if (list->length > 0)
        peer_call(reading->tree->server, (int)rank,
                  with_tail(TO_PEER(names_on_disk, reading->folder, reading->tree->number), list->bytes,
                            list->length),
                  NULL);
    free(list->bytes);
    *list = (struct name_list){0};
}

static int list_locked_folder(struct tree *tree, const struct folder *folder)
{
    struct server *server = tree->server;
    struct reading reading = {.tree = tree,
                              .folder = folder->facts.id,
                              .by_shard = must_have(calloc((size_t)server->count, sizeof(struct name_list)))};
    int error = folder_path(tree, folder, NULL, reading.path);

    tree_await_view(tree, reading.path);
    while (!error && !reading.is_over) {
        error = disk_run(server, tree->device, read_names, &reading);
        task_for_each((size_t)server->count, send_names, &reading);
    }
    free(reading.by_shard);
    return error;
}

void folder_list(struct tree *tree, uint64_t id)
{
    struct name name;
    const struct folder *folder = lock_folder(tree, id, &name);

    if (!folder)
        return;
    struct folder_facts facts = folder->facts;
    if (!facts.is_listed && !facts.is_plain) {
        facts.is_listed = list_locked_folder(tree, folder) == 0;
        facts.is_plain = !facts.is_listed;
        folder_announce(tree, facts, name.text);
    }
    name_leave(tree, &name);
}

static int set_mark(void *arg)
{
    const struct tree *tree = arg;
    struct mark mark = {.run = tree->server->run};

    snprintf(mark.instance, sizeof mark.instance, "%s", tree->server->settings.instance);
    const int error = folder_mark_set(tree->path, &mark);
    if (error != -EEXIST || folder_mark_read(tree->path, &mark) != 0)
        return error ? explain(error, "it cannot be marked: %s", error_text(error)) : 0;
    return mark.run == tree->server->run
               ? 0
               : explain(error, "it is behind instance '%s'. `univistor verify` on it says what to do",
                         mark.instance);
}

static int remove_mark(void *tree)
{
    return folder_mark_remove(((const struct tree *)tree)->path);
}

int on_mark_tree(struct request *request, const struct mark_tree_message *message)
{
    struct tree *tree = &request->server->deferral->trees[message->tree];

    return disk_run(tree->server, tree->device, message->sets ? set_mark : remove_mark, tree);
}

int tree_change_mark(struct tree *tree, bool sets)
{
    return peer_call(tree->server, name_shard(ROOT_NAME, tree->server->count),
                     TO_PEER(mark_tree, tree->number, sets), NULL);
}

void tree_mark(struct tree *tree)
{
    struct name name;
    const struct folder *root = tree->root ? lock_folder(tree, tree->root->facts.id, &name) : NULL;

    if (!root)
        return;
    struct folder_facts facts = root->facts;
    if (!facts.is_marked && !facts.is_plain) {
        const int error = tree_change_mark(tree, true);

        if (error && !tree->has_warned)
            log_warning("creates in %s are not deferred, since %s.", tree->path, explanation(error));
        tree->has_warned |= error != 0;
        facts.is_marked = !error;
        facts.is_plain = error != 0;
        folder_announce(tree, facts, "");
        tree_ask_for_release(tree);
    }
    name_leave(tree, &name);
}

int tree_unmark(struct tree *tree)
{
    struct folder_facts facts = tree->root->facts;

    if (!facts.is_marked)
        return 0;
    const int error = tree_change_mark(tree, false);
    if (error)
        return explain(error, "cannot take the mark off %s: %s.", tree->path, error_text(error));
    facts.is_marked = false;
    folder_announce(tree, facts, "");
    return 0;
}
