#include "flush/primary.h"

#include "common/direct_calls.h"
#include "common/fatal.h"
#include "flush/striping/layout.h"

#include <stdio.h>

/* Whose bytes the disk has. */
enum content {
    CONTENT_UNTOUCHED, /* Those that it had when it was marked, if any. */
    CONTENT_MIXED,     /* Some of those, and perhaps some of ours. */
    CONTENT_OURS,
};

/* How far a file that went with its folder has come back. */
enum revival { REVIVAL_NONE, REVIVAL_AWAITS_FOLDER, REVIVAL_DONE };

struct primary {
    struct primary_host host;
    int fd;
    struct mark mark;
    char *local_path; /* As this node's kernel last had it. It misses renames that other nodes make. */

    struct disk_state left; /* As we left it. */
    bool is_changing;       /* By us. */
    bool has_yielded;
    enum content content;
    enum revival revival;

    /* During an attempt. */
    enum fate fate;
    int target;
    char *partial;
};

/* What another thread works on. It touches nothing else, since `primary_yield` may be called meanwhile. */
struct job {
    struct primary primary;
    char path[PATH_MAX];
    uint64_t size;
    struct disk_state disk;
};

static struct baseline baseline_of(const struct primary *primary)
{
    return (struct baseline){primary->left.size, primary->left.mtime_ns,
                             primary->is_changing || primary->has_yielded};
}

static int note_baseline(const struct primary *primary)
{
    const struct baseline baseline = baseline_of(primary);

    return primary->host.note_baseline(primary->host.arg, &baseline);
}

static int begin_change(struct primary *primary)
{
    primary->is_changing = true;
    if (primary->content == CONTENT_UNTOUCHED)
        primary->content = primary->left.size > 0 ? CONTENT_MIXED : CONTENT_OURS;
    return note_baseline(primary);
}

static int end_change(struct primary *primary, const struct disk_state *disk)
{
    primary->left = *disk;
    primary->is_changing = false;
    return note_baseline(primary);
}

/* `job` may be the first field of a larger one. */
static int run(struct primary *primary, int (*work)(void *job), struct job *job, const char *path)
{
    job->primary = *primary;
    snprintf(job->path, sizeof job->path, "%s", path);
    return primary->host.on_disk(primary->host.arg, work, job);
}

static int describe(void *arg)
{
    struct job *job = arg;

    return file_describe(job->primary.fd, NULL, &job->disk);
}

static int set_mark(void *arg)
{
    struct job *job = arg;
    int error = describe(job);

    if (error)
        return error;
    error = mark_set(job->primary.fd, &job->primary.mark);
    return error == -EEXIST ? -ERR_MARK_TAKEN : error;
}

int primary_create(const struct primary_host *host, int fd, const char *path, const struct mark *mark,
                   struct disk_state *disk, struct primary **result)
{
    struct primary *primary = NEW(struct primary);
    struct job job;

    *primary = (struct primary){.host = *host, .fd = fd, .mark = *mark, .left = *disk, .target = -1};
    must_set_text(&primary->local_path, path);
    /* The baseline comes first: by it, recovery knows which node can see the file. */
    int error = note_baseline(primary);
    if (!error)
        error = run(primary, set_mark, &job, "");
    if (error) {
        primary_free(primary);
        return error;
    }
    /* If this cannot be noted, recovery takes the file for changed, which loses nothing. */
    if (job.disk.size != disk->size || job.disk.mtime_ns != disk->mtime_ns)
        end_change(primary, &job.disk);
    *disk = job.disk;
    *result = primary;
    return 0;
}

void primary_free(struct primary *primary)
{
    if (!primary)
        return;
    INVARIANT(primary->target < 0);
    free(primary->local_path);
    free(primary);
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
    describe(job);
    return error;
}

int primary_shrink(struct primary *primary, uint64_t size)
{
    const struct baseline baseline = baseline_of(primary);
    struct job job;
    int error = run(primary, describe, &job, "");

    if (!error && job.disk.size > size) {
        if (size > 0 && !baseline_holds(&baseline, &job.disk))
            return -ERR_CHANGED;
        job.size = size;
        error = begin_change(primary);
        error = error ? error : run(primary, cut, &job, "");
        /* The caller must hear whether the disk was cut, so a failure to note the new size is not passed on.
         */
        if (job.disk.mode != 0)
            end_change(primary, &job.disk);
    }
    if (!error && size == 0 && primary->content == CONTENT_MIXED)
        primary->content = CONTENT_OURS;
    return error;
}

struct prepare_job {
    struct job job;
    uint32_t servers;
    struct stripe_hints stripes;
    bool is_renamed; /* The job's path is then the new one. */
    struct preparation preparation;
    char partial[PATH_MAX];
};

static int find_presence(const struct job *job, enum presence *presence)
{
    char folder[PATH_MAX];
    struct stat status;

    *presence = FILE_IS_THERE;
    if (job->disk.links > 0)
        return 0;
    snprintf(folder, sizeof folder, "%s", job->path);
    strrchr(folder, '/')[1] = '\0';
    int error = direct_stat(AT_FDCWD, folder, &status, 0);
    if (error)
        *presence = FOLDER_IS_GONE;
    else
        *presence = job->primary.revival == REVIVAL_NONE ? FILE_IS_DELETED : FOLDER_IS_BACK;
    return error == -ENOENT || error == -ENOTDIR ? 0 : error;
}

/* Returns the descriptor. */
static int open_target(struct prepare_job *prepare)
{
    const struct job *job = &prepare->job;
    const struct primary *primary = &job->primary;
    const enum fate fate = prepare->preparation.fate;
    const uint64_t size = max_u64(job->size, fate == FATE_BESIDE ? 0 : job->disk.size);

    prepare->preparation.plan =
        layout_choose(primary->fd, size, prepare->servers, &prepare->stripes, primary->host.settings);
    if (fate == FATE_IN_PLACE)
        return target_open_in_place(primary->fd, primary->content == CONTENT_UNTOUCHED && job->disk.size > 0);
    target_name_beside(prepare->partial, job->path, primary->mark.run, primary->mark.file, PARTIAL_SUFFIX);
    int target = target_create(prepare->partial, job->disk.mode & 0777);
    int error = target >= 0 && fate == FATE_RECREATED ? target_copy_from(target, primary->fd) : 0;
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
    const struct baseline baseline = baseline_of(&job->primary);
    enum presence presence;
    char path[PATH_MAX];

    prepare->is_renamed =
        file_current_path(job->primary.fd, path) == 0 && strcmp(path, job->primary.local_path) != 0;
    if (prepare->is_renamed)
        memcpy(job->path, path, sizeof path);
    int error = describe(job);
    if (!error)
        error = find_presence(job, &presence);
    if (error)
        return error;
    const enum fate fate = prepare->preparation.fate = target_fate(presence, &baseline, &job->disk);
    if (fate == FATE_POSTPONED || fate == FATE_DROPPED)
        return 0;
    job->primary.target = open_target(prepare);
    return job->primary.target < 0 ? job->primary.target : 0;
}

int primary_prepare(struct primary *primary, const char *path, uint64_t size, uint32_t servers,
                    const struct stripe_hints *stripes, struct preparation *preparation)
{
    struct prepare_job prepare = {.job.size = size, .servers = servers, .stripes = *stripes};
    char *known = must_have(strdup(path));
    int error = run(primary, decide_and_open, &prepare.job, known);

    if (prepare.is_renamed) {
        must_set_text(&primary->local_path, prepare.job.path);
        if (strcmp(known, prepare.job.path) != 0)
            primary->host.moved(primary->host.arg, known, prepare.job.path);
    }
    free(known);
    if (error)
        return error;
    *preparation = prepare.preparation;
    primary->fate = preparation->fate;
    primary->target = prepare.job.primary.target;
    must_set_text(&primary->partial, *prepare.partial ? prepare.partial : NULL);
    if (primary->fate == FATE_POSTPONED)
        primary->revival = REVIVAL_AWAITS_FOLDER;
    error = primary->fate == FATE_IN_PLACE ? begin_change(primary) : 0;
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
    return job->primary.fate == FATE_IN_PLACE ? describe(job) : 0;
}

static int complete_and_close(void *arg)
{
    struct job *job = arg;
    const struct primary *primary = &job->primary;
    char beside[PATH_MAX];
    int error = target_complete(primary->target, job->size);

    if (!error && primary->fate == FATE_BESIDE) {
        target_name_beside(beside, job->path, primary->mark.run, primary->mark.file, "");
        error = target_name(primary->partial, beside, true);
    } else if (!error && primary->fate == FATE_RECREATED) {
        error = target_name(primary->partial, job->path, primary->revival == REVIVAL_DONE);
    }
    int looked = close_target(job);
    return error ? error : looked;
}

static int end_attempt(struct primary *primary, int (*work)(void *job), const char *path, uint64_t size)
{
    struct job job;

    job.size = size;
    int error = run(primary, work, &job, path);
    int noted = job.disk.mode != 0 ? end_change(primary, &job.disk) : 0;

    primary->target = -1;
    must_set_text(&primary->partial, NULL);
    return error ? error : noted;
}

int primary_complete(struct primary *primary, const char *path, uint64_t size)
{
    int error = end_attempt(primary, complete_and_close, path, size);

    if (!error && primary->fate == FATE_RECREATED)
        primary->revival = REVIVAL_DONE;
    return error;
}

int primary_abort(struct primary *primary)
{
    return primary->target < 0 ? 0 : end_attempt(primary, close_target, "", 0);
}

int primary_yield(struct primary *primary)
{
    primary->has_yielded = true;
    return note_baseline(primary);
}

static int remove_mark(void *arg)
{
    const struct job *job = arg;

    return mark_remove(job->primary.fd, job->path);
}

static int remove_mark_and_close(void *arg)
{
    struct job *job = arg;
    int error = describe(job);

    error = error ? error : remove_mark(job);
    if (!error)
        close(job->primary.fd);
    return error;
}

int primary_unmark(struct primary *primary, const char *path, struct disk_state *disk, bool *changed)
{
    const struct baseline baseline = baseline_of(primary);
    struct job job;
    int error = run(primary, remove_mark_and_close, &job, path);

    if (error)
        return error;
    *disk = job.disk;
    *changed = primary->has_yielded || !baseline_holds(&baseline, disk);
    return 0;
}

int primary_discard(struct primary *primary, const char *path)
{
    struct job job;

    if (primary->content == CONTENT_MIXED)
        return -EBUSY;
    char *known = must_have(strdup(path));
    int error = primary->content == CONTENT_OURS ? primary_shrink(primary, 0) : 0;
    error = error ? error : run(primary, remove_mark, &job, known);
    free(known);
    return error;
}
