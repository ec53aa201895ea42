#include "flush/drafts.h"

#include "common/clock.h"
#include "common/direct_calls.h"
#include "common/whole_io.h"
#include "flush/target.h"

#include <stdlib.h>
#include <string.h>

static bool is_first_part(int fd, const struct draft_job *job)
{
    struct stat status;

    if (direct_fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid() ||
        status.st_size > job->head.size)
        return false;
    const size_t length = (size_t)status.st_size;
    const int reader = file_reopen(fd, O_RDONLY);
    char *bytes = malloc(length + 1);
    const bool is_equal = bytes && reader >= 0 && read_fully(reader, bytes, length, 0) == status.st_size &&
                          (length == 0 || memcmp(bytes, job->bytes, length) == 0);
    free(bytes);
    if (reader >= 0)
        close(reader);
    return is_equal;
}

/* `error` may come from this node's stale view of a name that another node has deleted. If so, this renews
 * the view, or waits until it has expired, and returns true. */
static bool may_have_been_stale(const char *path, int error)
{
    const enum coherence coherence =
        error == -EEXIST || error == -ENOENT || error == -ERR_NO_FOLDER || error == -ESTALE
            ? folder_renew(AT_FDCWD, path)
            : COHERENT;

    if (coherence == TIMED)
        sleep_seconds(TIMED_SECONDS);
    return coherence != COHERENT;
}

static int create_or_resume(const struct draft_job *job, bool may_resume)
{
    int fd = direct_open(AT_FDCWD, job->path, O_WRONLY | O_CREAT | O_EXCL, job->head.permissions);
    const int old =
        fd == -EEXIST && may_resume ? direct_open(AT_FDCWD, job->path, O_PATH | O_NOFOLLOW, 0) : -1;

    if (old < 0)
        return fd;
    if (is_first_part(old, job))
        fd = file_reopen(old, O_WRONLY);
    close(old);
    return fd;
}

static void move_beside(char path[PATH_MAX], uint64_t run, uint64_t id)
{
    char beside[PATH_MAX];

    target_name_beside(beside, path, run, id, "");
    memcpy(path, beside, strlen(beside) + 1);
}

/* The server's umask and group need not be the program's. Where a file system refuses, it would have refused
 * the program. */
static int give_rights(int fd, uint32_t permissions, uint32_t group, struct stat *status)
{
    const int error = direct_fstat(fd, status);

    if (!error && status->st_gid != group)
        (void)!fchown(fd, (uid_t)-1, group);
    if (!error && (status->st_mode & ALLPERMS) != permissions)
        fchmod(fd, permissions);
    return error;
}

static int begin(struct draft_job *job, struct mark flaw)
{
    const struct draft_head *head = &job->head;
    struct stat status;

    job->fd = create_or_resume(job, head->is_begun);
    if (may_have_been_stale(job->path, job->fd))
        job->fd = create_or_resume(job, head->is_begun);
    job->is_beside = job->fd == -EEXIST;
    if (job->is_beside) {
        move_beside(job->path, flaw.run, head->id);
        job->fd = create_or_resume(job, true);
    }
    int error = job->fd < 0 ? job->fd : give_rights(job->fd, head->permissions, head->group, &status);
    if (error)
        return error == -ENOENT ? -ERR_NO_FOLDER : error;
    flaw.file = head->id;
    flaw.inode = status.st_ino;
    flaw.state = MARK_UNCLOSED;
    if (head->is_unclosed)
        error = mark_set(job->fd, &flaw, NULL);
    else if (head->is_begun)
        mark_forgive_unclosed(job->fd);
    error = error ? error : write_fully(job->fd, job->bytes, head->size, 0);
    if (!error)
        sync_file_range(job->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    return error;
}

/* The look at the file comes first: it makes a client that writes behind send the bytes, which would set the
 * time.
 */
static int set_times(struct draft_job *job)
{
    const int error = file_describe(job->fd, &job->key, NULL);

    if (!error)
        futimens(job->fd,
                 (struct timespec[]){time_from_ns(job->head.atime_ns), time_from_ns(job->head.mtime_ns)});
    return error;
}

/* Sets the times of the files, and syncs and closes them. A file whose job has failed is deleted again, so
 * that its draft can still be renamed, changed or deleted. */
static void finish(struct draft_job *first, struct draft_job *end)
{
    for (struct draft_job *job = first; job < end; job++)
        job->error = job->error ? job->error : set_times(job);
    for (struct draft_job *job = first; job < end; job++) {
        job->error = job->error ? job->error : direct_result(fsync(job->fd));
        if (job->fd >= 0 && job->error)
            mark_remove(job->fd, NULL);
        if (job->fd >= 0 && close(job->fd) != 0 && !job->error)
            job->error = -errno;
        if (job->fd >= 0 && job->error)
            direct_unlink(AT_FDCWD, job->path, 0);
    }
}

void drafts_write(struct draft_job *jobs, size_t count, const struct mark *owner)
{
    struct draft_job *unfinished = jobs;

    for (struct draft_job *job = jobs; job < jobs + count; job++) {
        job->error = begin(job, *owner);
        if (job->fd == -EMFILE && job > unfinished && !job->is_beside) {
            finish(unfinished, job);
            unfinished = job--;
        }
    }
    finish(unfinished, jobs + count);
}

int draft_make_empty(const char *path, const struct draft_head *head, uint64_t *inode)
{
    struct stat status = {0};
    const int fd = direct_open(AT_FDCWD, path, O_RDONLY | O_CREAT | O_EXCL, head->permissions);

    if (fd < 0)
        return fd;
    give_rights(fd, head->permissions, head->group, &status);
    *inode = status.st_ino;
    close(fd);
    return 0;
}

static int make_folder(struct folder_job *job)
{
    struct stat status = {0};
    const int made = direct_result(mkdir(job->path, job->permissions));
    const int fd =
        made && made != -EEXIST ? made : direct_open(AT_FDCWD, job->path, O_RDONLY | O_DIRECTORY, 0);

    if (fd < 0)
        return made == -ENOENT ? -ERR_NO_FOLDER : made ? made : fd;
    if (!made)
        give_rights(fd, job->permissions, job->group, &status);
    job->inode = status.st_ino;
    close(fd);
    return 0;
}

int draft_folder_make(struct folder_job *job)
{
    int error = make_folder(job);

    if (may_have_been_stale(job->path, error))
        error = make_folder(job);
    job->is_beside = error == -EEXIST;
    if (!job->is_beside)
        return error;
    move_beside(job->path, job->run, job->id);
    return make_folder(job);
}
