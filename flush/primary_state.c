#include "flush/primary_state.h"

#include "common/direct_calls.h"

#include <stdio.h>

struct baseline primary_baseline(const struct primary *primary)
{
    return (struct baseline){primary->left.size, primary->left.mtime_ns,
                             primary->is_changing || primary->has_yielded};
}

int primary_note_baseline(const struct primary *primary)
{
    const struct baseline baseline = primary_baseline(primary);

    return primary->host.note_baseline(primary->host.arg, &baseline);
}

void primary_note_outside_time(struct primary *primary, const struct disk_state *disk)
{
    if (!primary->is_changing && disk->mtime_ns != primary->left.mtime_ns)
        primary->outside_time = (struct file_time){disk->ctime_ns, disk->mtime_ns};
}

int primary_begin_change(struct primary *primary)
{
    primary->is_changing = true;
    primary->settled_time = (struct file_time){0};
    if (primary->content == CONTENT_UNTOUCHED)
        primary->content = primary->left.size > 0 ? CONTENT_MIXED : CONTENT_OURS;
    return primary_note_baseline(primary);
}

int primary_end_change(struct primary *primary, const struct disk_state *disk)
{
    primary->left = *disk;
    primary->is_changing = false;
    return primary_note_baseline(primary);
}

int primary_run(struct primary *primary, int (*work)(void *job), struct job *job, const char *path)
{
    job->primary = *primary;
    snprintf(job->path, sizeof job->path, "%s", path);
    return primary->host.on_disk(primary->host.arg, work, job);
}

int job_describe(void *arg)
{
    struct job *job = arg;

    return file_describe(job->primary.fd, NULL, &job->disk);
}

static int read_mark_at(const char *path, int flags, struct mark *mark)
{
    const int fd = direct_open(AT_FDCWD, path, flags | O_NOFOLLOW, 0);
    const int error = fd < 0 ? fd : mark_read(fd, mark);

    if (fd >= 0)
        close(fd);
    return error;
}

/* Also returns false if the mark cannot be read for an error of the file system. */
static bool path_lacks_our_mark(const struct job *job)
{
    struct mark mark;
    int error = read_mark_at(job->path, O_PATH, &mark);

    /* This node may remember a name that is gone. For a real open, the kernel then looks the name up again.
     */
    if (error == -ESTALE)
        error = read_mark_at(job->path, O_RDONLY | O_NONBLOCK, &mark);
    if (!error)
        return mark.run != job->primary.mark.run || mark.file != job->primary.mark.file;
    return error == -ENOENT || error == -ENOTDIR || error == -ENODATA || error == -ERR_LATER_FORMAT;
}

int job_describe_or_find_gone(struct job *job)
{
    const int error = job_describe(job);

    if ((error != -ESTALE && error != -ENOENT) || traits_of(job->primary.fd).is_private ||
        !path_lacks_our_mark(job))
        return error;
    job->disk = (struct disk_state){.mode = job->primary.left.mode};
    return 0;
}

/* The changed mark is synced, so that no power cut leaves a changed file that passes for intact. */
static int mark_as_behind(void *arg)
{
    struct job *job = arg;

    job->primary.mark.state = MARK_BEHIND;
    int error = mark_change(job->primary.fd, &job->primary.mark);
    const int target = error ? error : target_open_in_place(job->primary.fd, true);
    return target < 0 ? target : direct_result(close(target));
}

int primary_end_intact(struct primary *primary)
{
    struct job job;
    int error = primary->mark.state == MARK_INTACT ? primary_run(primary, mark_as_behind, &job, "") : 0;

    if (!error)
        primary->mark.state = MARK_BEHIND;
    return error;
}

/* Leaves the mode of `disk` 0 if it could not look. */
static int cut(void *arg)
{
    struct job *job = arg;
    int fd = file_reopen(job->primary.fd, O_WRONLY);
    int error = fd < 0 ? fd : direct_result(ftruncate(fd, (off_t)job->size));

    if (fd >= 0)
        close(fd);
    job->disk.mode = 0;
    job_describe(job);
    return error;
}

int primary_cut_to(struct primary *primary, uint64_t size, struct disk_state *disk)
{
    struct job job;

    job.size = size;
    int error = primary_run(primary, cut, &job, "");
    *disk = job.disk;
    if (!error && size == 0)
        primary->content = CONTENT_OURS;
    return error;
}
