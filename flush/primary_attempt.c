#include "flush/primary_attempt.h"

#include "common/direct_calls.h"
#include "common/fatal.h"
#include "common/hash.h"
#include "flush/primary_state.h"
#include "flush/striping/layout.h"

#include <stdio.h>

struct prepare_job {
    struct job job;
    struct flush_outline outline;
    bool is_renamed; /* If this is set, the job has the new path. */
    struct preparation preparation;
    char partial[PATH_MAX];
};

static int find_presence(const struct job *job, enum presence *presence)
{
    char folder[PATH_MAX];
    struct stat status;

    *presence = FILE_IS_THERE;
    if (job->disk.links > 0 || job->primary.needs_no_name)
        return 0;
    snprintf(folder, sizeof folder, "%s", job->path);
    strrchr(folder, '/')[1] = '\0';
    int error = direct_stat(AT_FDCWD, folder, &status, 0);
    if (error)
        *presence = FOLDER_IS_GONE;
    else if (job->primary.revival != REVIVAL_NONE)
        *presence = FOLDER_IS_BACK;
    else /* A move to another file system reads the file before it deletes it. */
        *presence =
            file_is_unread(job->primary.fd, job->primary.atime_ns) ? FILE_IS_DELETED : FILE_MAY_BE_MOVED;
    return error == -ENOENT || error == -ENOTDIR ? 0 : error;
}

/* Returns the target's descriptor, or -errno. */
static int open_target(struct prepare_job *prepare)
{
    const struct job *job = &prepare->job;
    const struct primary *primary = &job->primary;
    const enum fate fate = prepare->preparation.fate;
    const struct flush_outline *outline = &prepare->outline;
    const uint64_t old_bytes = fate == FATE_BESIDE ? 0 : min_u64(job->disk.size, outline->disk_limit);

    prepare->preparation.plan = layout_choose(
        primary->fd, &(struct layout_request){job->path, max_u64(outline->size, old_bytes), outline->servers,
                                              &outline->stripes, primary->host.settings});
    if (fate == FATE_IN_PLACE)
        return target_open_in_place(primary->fd, primary->content == CONTENT_UNTOUCHED && job->disk.size > 0);
    target_name_beside(prepare->partial, job->path, primary->mark.run, primary->mark.file, PARTIAL_SUFFIX);
    int target = target_create(prepare->partial, job->disk.mode & 0777);
    int error = target >= 0 && old_bytes > 0 ? target_copy_from(target, primary->fd, old_bytes) : 0;
    if (!error)
        return target;
    close(target);
    direct_unlink(AT_FDCWD, prepare->partial, 0);
    return error;
}

static int decide_and_open(void *arg)
{
    struct prepare_job *prepare = arg;
    struct job *job = &prepare->job;
    const struct baseline baseline = primary_baseline(&job->primary);
    enum presence presence;
    char path[PATH_MAX];

    prepare->is_renamed = file_current_path(job->primary.fd, path) == 0 &&
                          hash_name(path) != job->primary.local_name &&
                          hash_name(path) != job->primary.hidden_name;
    if (prepare->is_renamed)
        memcpy(job->path, path, sizeof path);
    file_renew(job->primary.fd);
    int error = job_describe_or_find_gone(job);
    if (!error)
        error = find_presence(job, &presence);
    if (error)
        return error;
    prepare->preparation.old_size = job->disk.size;
    const enum fate fate = prepare->preparation.fate = target_fate(presence, &baseline, &job->disk);
    if (fate == FATE_POSTPONED || fate == FATE_DROPPED)
        return 0;
    job->primary.target = open_target(prepare);
    return job->primary.target < 0 ? job->primary.target : 0;
}

static int begin_in_place(struct primary *primary, const struct prepare_job *prepare)
{
    struct disk_state disk = prepare->job.disk;
    int error = primary_end_intact(primary);

    primary_note_outside_time(primary, &disk);
    error = error ? error : primary_begin_change(primary);
    if (!error && disk.size > prepare->outline.disk_limit)
        error = primary_cut_to(primary, prepare->outline.disk_limit, &disk);
    return error;
}

int primary_prepare(struct primary *primary, const char *path, const struct flush_outline *outline,
                    struct preparation *preparation)
{
    struct prepare_job prepare = {.outline = *outline};
    char *known = must_have(strdup(path));

    primary->needs_no_name = outline->needs_no_name;
    int error = primary_run(primary, decide_and_open, &prepare.job, known);

    if (prepare.is_renamed && hash_name(prepare.job.path) != primary->hidden_name) {
        primary->local_name = hash_name(prepare.job.path);
        if (strcmp(known, prepare.job.path) != 0)
            primary->host.moved(primary->host.arg, known, prepare.job.path);
    }
    free(known);
    if (error)
        return error;
    *preparation = prepare.preparation;
    primary->fate = preparation->fate;
    primary->target = prepare.job.primary.target;
    primary->lacks_old_bytes =
        primary->left.size > (primary->fate == FATE_BESIDE ? 0 : prepare.job.disk.size);
    must_set_text(&primary->partial, *prepare.partial ? prepare.partial : NULL);
    if (primary->fate == FATE_POSTPONED)
        primary->revival = REVIVAL_AWAITS_FOLDER;
    error = primary->fate == FATE_IN_PLACE ? begin_in_place(primary, &prepare) : 0;
    if (error)
        primary_abort(primary);
    return error;
}

int primary_target(const struct primary *primary)
{
    return primary->target;
}

/* Leaves the mode of `disk` 0 unless it has looked at a file that was changed in place. */
static int close_target(void *arg)
{
    struct job *job = arg;

    close(job->primary.target);
    if (job->primary.partial)
        direct_unlink(AT_FDCWD, job->primary.partial, 0);
    job->disk.mode = 0;
    return job->primary.fate == FATE_IN_PLACE ? job_describe(job) : 0;
}

/* Renews this node's view first, since other nodes may have written a part of the file. */
static int renew_and_close(void *arg)
{
    const struct job *job = arg;

    file_renew(job->primary.fd);
    return close_target(arg);
}

static int complete_and_close(void *arg)
{
    struct job *job = arg;
    const struct primary *primary = &job->primary;
    char beside[PATH_MAX];
    /* In place, the time comes after the close, where it costs Lustre fewer requests. */
    int error = target_complete(primary->target, job->size,
                                primary->fate == FATE_IN_PLACE ? &(struct file_time){0} : &job->time);

    if (!error && (primary->fate == FATE_BESIDE || primary->fate == FATE_RESCUED)) {
        target_name_beside(beside, job->path, primary->mark.run, primary->mark.file, "");
        error = target_name(primary->partial, beside, true);
        if (!error && primary->lacks_old_bytes)
            error = target_mark_as_partial(primary->target, primary->mark.run, primary->mark.file);
    } else if (!error && primary->fate == FATE_RECREATED) {
        error = target_name(primary->partial, job->path, primary->revival == REVIVAL_DONE);
    }
    int looked = close_target(job);
    if (error || looked || primary->fate != FATE_IN_PLACE)
        return error ? error : looked;
    target_set_time(primary->fd, &job->time, &job->disk);
    /* While the file keeps its mark, it matters more that another program's change will show. */
    if (job->disk.mtime_ns == job->disk.ctime_ns && !job->is_closed) {
        target_set_time(primary->fd, &(struct file_time){1, job->disk.mtime_ns - NANOSECONDS}, &job->disk);
        job->time = (struct file_time){0};
    }
    return job->disk.links == 0 && !primary->needs_no_name ? -ERR_NO_NAME : 0;
}

static int end_attempt(struct primary *primary, int (*work)(void *job), struct job *job, const char *path)
{
    int error = primary_run(primary, work, job, path);
    int noted = job->disk.mode != 0 ? primary_end_change(primary, &job->disk) : 0;

    primary->target = -1;
    must_set_text(&primary->partial, NULL);
    return error ? error : noted;
}

int primary_complete(struct primary *primary, const char *path, uint64_t size, struct file_time time,
                     bool is_closed)
{
    struct job job;

    job.size = size;
    job.is_closed = is_closed;
    job.time = file_time_later(time, primary->outside_time);
    int error = end_attempt(primary, complete_and_close, &job, path);
    if (!error && primary->fate == FATE_RECREATED)
        primary->revival = REVIVAL_DONE;
    if (!error && primary->fate == FATE_IN_PLACE)
        primary->settled_time = job.time;
    return error;
}

int primary_abort(struct primary *primary)
{
    struct job job;

    return primary->target < 0 ? 0 : end_attempt(primary, renew_and_close, &job, "");
}
