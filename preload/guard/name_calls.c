/* These calls delete, rename and link files. The cache knows files by inode, so most of them need no flush.
 * It is told of them so that it can drop what was deleted, and knows where recovery would find what was
 * moved. */
#include "preload/interpose.h"

#include "client/fresh.h"
#include "client/keep_alone.h"
#include "client/names.h"
#include "client/workflow.h"
#include "common/direct_calls.h"
#include "common/file_key.h"
#include "common/log.h"
#include "preload/capture/description.h"
#include "preload/guard/visit.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>

/* One end of a call that changes names. */
struct name {
    struct place place;
    struct subject subject;
    bool has_sidecar;
    uint64_t old_name; /* The hash of its path before the call, if its file system is not coherent. */
    struct removal removal;
    bool is_doomed;   /* A server has heard of that removal. */
    char *old_folder; /* Its absolute path before the call, if it is a folder that moves. */
};

/* The real call is made between `begin` and `finish`, which passes its result and errno on. */
struct change {
    bool guarded;
    bool exchange;
    struct visit visit;
    struct file_claims claims;
    struct name moved;
    struct name replaced; /* What loses its name, or in an exchange gets the other. */
};

static bool has_sidecar(const struct subject *subject)
{
    char self[FILE_LINK_PATH_MAX];

    file_link_path(subject->fd, self);
    return subject->holder != HELD_BY_NOBODY && getxattr(self, MARK_ATTRIBUTE, NULL, 0) < 0 &&
           (errno == ENOTSUP || (errno == ENODATA && traits_of(subject->fd).is_lustre));
}

/* Moves the file's sidecar, if it has one, to lie beside `to`. If `to` is NULL, removes the sidecar. */
static void move_sidecar(const struct name *from, const struct place *to)
{
    char old[PATH_MAX];
    char new[PATH_MAX];

    if (!from->has_sidecar || mark_sidecar_path(from->place.path, old) != 0)
        return;
    if (!to)
        direct_unlink(from->place.folder, old, 0);
    else if (mark_sidecar_path(to->path, new) == 0)
        direct_rename(from->place.folder, old, to->folder, new, 0);
}

static int flush(struct visit *visit, struct name *name)
{
    return subject_act(visit, &name->subject, name->place.path, FILE_FLUSH, 0, NULL);
}

static int prepare_move(struct visit *visit, struct name *name, bool exchange)
{
    const struct subject *subject = &name->subject;

    /* Another instance's file is refused: its recovery will look for it under the name that it has. */
    if (subject->holder != HELD_BY_US || (exchange && name->has_sidecar))
        return flush(visit, name);
    return 0;
}

static bool concerns_cache(const struct subject *subject)
{
    return subject->holder == HELD_BY_US || (subject->fd >= 0 && subject->status.st_size > 0);
}

/* The call does not fail if the cache cannot be told: a server that missed it finds out at the flush. */
static void prepare_removal(struct visit *visit, struct name *name)
{
    struct subject *subject = &name->subject;
    const bool is_ours = subject->holder == HELD_BY_US;

    /* A shared file system opens no file that has lost its name, so a later demotion would fail. */
    if (subject->fd >= 0 && table_end() > 0 && !traits_on(subject->fd, subject->status.st_dev).is_private)
        demote_file(subject->fd, "its deletion");
    /* Recovery knows one name of each file, and it may be this one. */
    if (is_ours && subject->status.st_nlink > 1)
        flush(visit, name);
    /* One that is not closed is no version to keep. A draft's writer may be about to go on with it. */
    if (subject->holder == HELD_BY_NOBODY && subject->mark.state == MARK_UNCLOSED) {
        subject_drop_copy(visit, subject);
    } else if (concerns_cache(subject)) {
        name->is_doomed =
            visit_client(visit) && client_doom(visit->client, subject->fd, is_ours, &name->removal) == 0;
        if (!name->is_doomed && preload_settings())
            keep_alone(preload_settings(), subject->fd);
    }
    release_doomed(&subject->fd);
}

/* Returns a path that the caller frees, or NULL if the path cannot be found. */
static char *absolute_path(struct place place)
{
    char path[PATH_MAX];
    int fd = direct_open(place.folder, place.path, O_PATH | O_NOFOLLOW, 0);

    if (fd < 0)
        return NULL;
    int error = file_current_path(fd, path);
    close(fd);
    return error ? NULL : strdup(path);
}

static void note_before(struct name *name)
{
    const struct subject *subject = &name->subject;

    name->has_sidecar = has_sidecar(subject);
    if (subject->fd >= 0 && traits_on(subject->fd, subject->status.st_dev).coherence != COHERENT)
        name->old_name = name_of(subject->fd);
}

static void note_folder(struct name *name)
{
    if (S_ISDIR(name->subject.status.st_mode))
        name->old_folder = absolute_path(name->place);
}

/* Only this node's kernel knows of the rename, so the servers are told both paths. */
static void report_folder(struct change *change, const struct name *name, struct place to)
{
    char *path = name->old_folder && visit_client(&change->visit) ? absolute_path(to) : NULL;

    if (path)
        client_folder_renamed(change->visit.client, name->old_folder, path, change->exchange);
    free(path);
}

static void report_move(struct change *change, const struct name *name, const struct place *to)
{
    if (!change->exchange)
        move_sidecar(name, to);
    if (concerns_cache(&name->subject) && visit_client(&change->visit))
        client_renamed(change->visit.client, name->subject.fd, name->old_name);
}

static bool is_one_file(const struct change *change)
{
    const struct stat *moved = &change->moved.subject.status;
    const struct stat *replaced = &change->replaced.subject.status;

    return moved->st_mode && moved->st_dev == replaced->st_dev && moved->st_ino == replaced->st_ino;
}

/* Returns the path to give to the workflow service, or NULL if workflow mode is off or no server can be
 * reached. */
static const char *coupled_path(struct visit *visit, struct place place, char path[PATH_MAX])
{
    const struct settings *settings = preload_settings();

    if (!settings || !settings->workflow || !visit_client(visit))
        return NULL;
    if (place.folder == AT_FDCWD || *place.path == '/')
        return place.path;
    snprintf(path, PATH_MAX, "/proc/self/fd/%d/%s", place.folder, place.path);
    return path;
}

static bool is_of_a_file(const struct change *change)
{
    return S_ISREG((change->moved.place.path ? &change->moved : &change->replaced)->subject.status.st_mode);
}

static int await_claim(struct change *change)
{
    char room[PATH_MAX];
    const char *path =
        is_of_a_file(change) ? coupled_path(&change->visit, change->replaced.place, room) : NULL;
    enum outcome outcome = change->moved.place.path ? OUTCOME_WROTE : OUTCOME_REMOVED;
    int error =
        path ? client_before_change(change->visit.client, preload_settings(), path, outcome, &change->claims)
             : 0;

    if (error)
        log_warning("%s", explanation(error));
    return error;
}

static void tell_workflow(struct change *change, bool happened)
{
    char room[PATH_MAX];
    const char *path =
        is_of_a_file(change) ? coupled_path(&change->visit, change->replaced.place, room) : NULL;
    enum outcome outcome = change->moved.place.path ? OUTCOME_WROTE : OUTCOME_REMOVED;

    if (!path)
        return;
    client_after_change(change->visit.client, path, happened ? outcome : OUTCOME_NOTHING, &change->claims);
    if (happened && change->moved.place.path)
        client_after_change(change->visit.client, coupled_path(&change->visit, change->moved.place, room),
                            change->exchange ? OUTCOME_WROTE : OUTCOME_REMOVED, &change->claims);
}

/* For a removal, `from` has no path. */
static int begin(struct change *change, struct place from, struct place to, unsigned flags)
{
    *change = (struct change){.exchange = flags & RENAME_EXCHANGE,
                              .moved = {.place = from, .subject.fd = -1},
                              .replaced = {.place = to, .subject.fd = -1}};
    change->guarded = to.path && visit_begin(&change->visit);
    if (!change->guarded)
        return 0;

    struct visit *visit = &change->visit;
    if (from.path)
        subject_find(visit, from, &change->moved.subject);
    if (!(flags & RENAME_NOREPLACE))
        subject_find(visit, to, &change->replaced.subject);
    if (is_one_file(change))
        return 0;

    int error = await_claim(change);
    if (error)
        return error;
    const bool takes_turn =
        (concerns_cache(&change->moved.subject) || change->replaced.subject.holder == HELD_BY_US) &&
        visit_client(visit);
    if (takes_turn)
        client_take_turn(visit->client, to.folder, to.path);
    if (!(flags & RENAME_NOREPLACE) &&
        (change->claims.ids[0] || (takes_turn && subject_is_outdated(&change->replaced.subject, to)))) {
        subject_close(&change->replaced.subject);
        subject_find(visit, to, &change->replaced.subject);
    }

    note_before(&change->moved);
    note_before(&change->replaced);
    note_folder(&change->moved);
    if (change->exchange && !change->moved.old_folder)
        note_folder(&change->replaced);

    /* Without a descriptor to spare, only the probe can tell whether the file is of interest. */
    bool is_plain = change->moved.subject.fd < 0 && probe(from) != FOUND_SUSPECT;
    error = is_plain ? 0 : prepare_move(visit, &change->moved, change->exchange);
    if (!error && change->exchange)
        return prepare_move(visit, &change->replaced, true);
    if (!error)
        prepare_removal(visit, &change->replaced);
    return error;
}

static int finish(struct change *change, int result)
{
    if (!change->guarded)
        return result;
    if (result != 0) {
        change->visit.saved_errno = errno;
    } else if (!is_one_file(change)) {
        if (change->exchange) {
            report_move(change, &change->replaced, &change->moved.place);
        } else {
            move_sidecar(&change->replaced, NULL);
            if (change->replaced.is_doomed)
                client_unlinked(change->visit.client, change->replaced.subject.fd, &change->replaced.removal);
        }
        report_move(change, &change->moved, &change->replaced.place);
        report_folder(change, &change->moved, change->replaced.place);
        report_folder(change, &change->replaced, change->moved.place);
    }
    free(change->moved.old_folder);
    free(change->replaced.old_folder);
    tell_workflow(change, result == 0 && !is_one_file(change));
    subject_close(&change->moved.subject);
    subject_close(&change->replaced.subject);
    visit_end(&change->visit);
    return result;
}

#define RENAMING(from_folder, from, to_folder, to, flags, call)                                              \
    struct change change;                                                                                    \
    int error = begin(&change, (struct place){from_folder, from, false},                                     \
                      (struct place){to_folder, to, false}, flags);                                          \
    return finish(&change, error ? fail_with(error) : (call))

#define REMOVING(folder, path, call) RENAMING(AT_FDCWD, NULL, folder, path, 0, call)

/* An attribute goes with the inode, but a second name would have no sidecar. */
static int prepare_link(struct place place)
{
    struct name name = {.place = place};
    struct visit visit;

    if (probe(place) != FOUND_SUSPECT || !visit_begin(&visit))
        return 0;
    subject_find(&visit, place, &name.subject);
    int error = has_sidecar(&name.subject) ? flush(&visit, &name) : 0;
    subject_close(&name.subject);
    visit_end(&visit);
    return error;
}

EXPORTED int unlink(const char *path)
{
    REMOVING(AT_FDCWD, path, NEXT(unlink)(path));
}

EXPORTED int unlinkat(int folder, const char *path, int flags)
{
    if (flags & AT_REMOVEDIR)
        return NEXT(unlinkat)(folder, path, flags);
    REMOVING(folder, path, NEXT(unlinkat)(folder, path, flags));
}

EXPORTED int remove(const char *path)
{
    REMOVING(AT_FDCWD, path, NEXT(remove)(path));
}

EXPORTED int rename(const char *from, const char *to)
{
    RENAMING(AT_FDCWD, from, AT_FDCWD, to, 0, NEXT(rename)(from, to));
}

EXPORTED int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
    RENAMING(from_folder, from, to_folder, to, 0, NEXT(renameat)(from_folder, from, to_folder, to));
}

EXPORTED int renameat2(int from_folder, const char *from, int to_folder, const char *to, unsigned flags)
{
    RENAMING(from_folder, from, to_folder, to, flags,
             NEXT(renameat2)(from_folder, from, to_folder, to, flags));
}

EXPORTED int link(const char *from, const char *to)
{
    int error = prepare_link((struct place){AT_FDCWD, from, false});

    return error ? fail_with(error) : NEXT(link)(from, to);
}

EXPORTED int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags)
{
    int error = prepare_link((struct place){from_folder, from, flags & AT_SYMLINK_FOLLOW});

    return error ? fail_with(error) : NEXT(linkat)(from_folder, from, to_folder, to, flags);
}
