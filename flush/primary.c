#include "flush/primary.h"

#include "common/direct_calls.h"
#include "common/fatal.h"
#include "common/hash.h"
#include "flush/primary_state.h"

/* Renews this node's view first, since a program on another node may have changed the file a moment ago. */
static int describe_afresh(void *arg)
{
    const struct job *job = arg;

    file_renew(job->primary.fd);
    return job_describe(arg);
}

static int set_mark(void *arg)
{
    struct job *job = arg;
    int error = job_describe(job);

    if (error)
        return error;
    error = mark_set(job->primary.fd, &job->primary.mark, &job->primary.flaw);
    return error == -EEXIST ? -ERR_MARK_TAKEN : error;
}

int primary_create(const struct primary_host *host, int fd, const char *path, const struct mark *mark,
                   struct disk_state *disk, struct primary **result)
{
    struct primary *primary = NEW(struct primary);
    struct job job;

    *primary = (struct primary){.host = *host, .fd = fd, .mark = *mark, .left = *disk, .target = -1};
    primary->local_name = hash_name(path);
    /* The baseline comes first: by it, recovery knows which node can see the file. */
    int error = primary_note_baseline(primary);
    if (!error)
        error = primary_run(primary, set_mark, &job, "");
    if (error) {
        primary_free(primary);
        return error;
    }
    /* If this cannot be noted, recovery takes the file for changed, which loses nothing. */
    if (job.disk.size != disk->size || job.disk.mtime_ns != disk->mtime_ns)
        primary_end_change(primary, &job.disk);
    primary->flaw = job.primary.flaw;
    primary->atime_ns = job.disk.atime_ns;
    *disk = job.disk;
    *result = primary;
    return 0;
}

void primary_free(struct primary *primary)
{
    if (!primary)
        return;
    INVARIANT(primary->target < 0);
    free(primary);
}

int primary_shrink(struct primary *primary, uint64_t size, uint64_t *old_size)
{
    const struct baseline baseline = primary_baseline(primary);
    struct job job;
    int error = primary_run(primary, describe_afresh, &job, "");

    *old_size = error ? 0 : job.disk.size;
    if (!error && job.disk.size > size) {
        if (size > 0 && !baseline_holds(&baseline, &job.disk))
            return -ERR_CHANGED;
        error = primary_end_intact(primary);
        if (error)
            return error;
        error = primary_begin_change(primary);
        error = error ? error : primary_cut_to(primary, size, &job.disk);
        /* The caller must hear whether the disk was cut, so a failure to note the new size is not passed on.
         */
        if (job.disk.mode != 0)
            primary_end_change(primary, &job.disk);
    }
    if (!error && size == 0 && primary->content == CONTENT_MIXED)
        primary->content = CONTENT_OURS;
    return error;
}

void primary_step_aside(struct primary *primary, const char *hidden)
{
    primary->hidden_name = hash_name(hidden);
}

int primary_yield(struct primary *primary)
{
    primary->has_yielded = true;
    int error = primary_note_baseline(primary);
    return error ? error : primary_end_intact(primary);
}

static int remove_mark(void *arg)
{
    const struct job *job = arg;

    return mark_remove(job->primary.fd, job->path);
}

struct unmark_job {
    struct job job;
    struct unmark_terms terms;
    bool is_changed;
    bool is_retimed;
};

static void settle_time(struct unmark_job *unmark)
{
    struct job *job = &unmark->job;
    struct primary *primary = &job->primary;

    primary_note_outside_time(primary, &job->disk);
    const struct file_time time = file_time_later(unmark->terms.time, primary->outside_time);
    unmark->is_retimed = time.changed_ns != primary->settled_time.changed_ns;
    if (unmark->is_retimed)
        unmark->is_changed = !target_set_time(primary->fd, &time, &job->disk);
    else if (time.changed_ns != 0)
        unmark->is_changed = job->disk.mtime_ns == job->disk.ctime_ns;
}

static int leave_flaw_or_nothing(struct unmark_job *unmark)
{
    struct primary *primary = &unmark->job.primary;

    primary->mark.state = MARK_UNCLOSED;
    /* A file that was taken for deleted, and has a name after all, lacks the bytes that were rescued. */
    if (unmark->terms.is_unclosed || (primary->fate == FATE_RESCUED && unmark->job.disk.links > 0))
        return mark_change(primary->fd, &primary->mark);
    if (unmark->terms.is_untouched && primary->flaw.inode != 0)
        return mark_change(primary->fd, &primary->flaw);
    return remove_mark(&unmark->job);
}

static int remove_mark_and_close(void *arg)
{
    struct unmark_job *unmark = arg;
    struct job *job = &unmark->job;
    const struct baseline baseline = primary_baseline(&job->primary);
    int error = job_describe_or_find_gone(job);

    if (error)
        return error;
    const bool holds = baseline_holds(&baseline, &job->disk);
    unmark->is_changed = !holds;
    if (holds)
        settle_time(unmark);
    unmark->is_changed |= job->primary.has_yielded;
    error = leave_flaw_or_nothing(unmark);
    if (job->disk.links == 0 && (error == -ESTALE || error == -ENOENT))
        error = 0;
    if (!error)
        close(job->primary.fd);
    return error;
}

int primary_unmark(struct primary *primary, const char *path, const struct unmark_terms *terms,
                   struct disk_state *disk, bool *changed)
{
    struct unmark_job unmark = {.terms = *terms};
    int error = primary_run(primary, remove_mark_and_close, &unmark.job, path);

    if (error && unmark.is_retimed)
        primary_end_change(primary, &unmark.job.disk);
    *disk = unmark.job.disk;
    *changed = unmark.is_changed;
    return error;
}

static int remove_sidecar(void *arg)
{
    const struct job *job = arg;

    return mark_remove_sidecar(job->primary.fd, job->path);
}

int primary_abandon(struct primary *primary, const char *path)
{
    struct job job;

    return primary_run(primary, remove_sidecar, &job, path);
}

int primary_discard(struct primary *primary, const char *path)
{
    struct job job;

    if (primary->content == CONTENT_MIXED)
        return -EBUSY;
    char *known = must_have(strdup(path));
    int error = primary->content == CONTENT_OURS ? primary_shrink(primary, 0, &(uint64_t){0}) : 0;
    error = error ? error : primary_run(primary, remove_mark, &job, known);
    free(known);
    return error;
}
