#include "flush/primary.h"

#include "common/direct_calls.h"
#include "common/fatal.h"
#include "common/hash.h"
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
    struct mark flaw;    /* That the mark has replaced; or zeros. */
    uint64_t local_name; /* A hash of its path as this node's kernel last had it. That misses other nodes'
                            renames. */
    uint64_t hidden_name;

    struct disk_state left; /* As we left it. */
    bool is_changing;       /* By us. */
    bool has_yielded;
    enum content content;
    enum revival revival;
    int64_t atime_ns;              /* When it was marked. */
    struct file_time outside_time; /* That another program has given it since. */
    struct file_time settled_time; /* That it has been given. */

    /* During an attempt. */
    enum fate fate;
    int target;
    char *partial;
    bool needs_no_name;
    bool lacks_old_bytes; /* The new target does not get what only the disk had. */
};

/* What another thread works on. It touches nothing else, since `primary_yield` may be called meanwhile. */
struct job {
    struct primary primary;
    char path[PATH_MAX];
    uint64_t size;
    struct file_time time;
    bool is_closed;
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

/* A program may set the time of a file that is still empty without changing its fate. */
static void note_outside_time(struct primary *primary, const struct disk_state *disk)
{
    if (!primary->is_changing && disk->mtime_ns != primary->left.mtime_ns)
        primary->outside_time = (struct file_time){disk->ctime_ns, disk->mtime_ns};
}

static int begin_change(struct primary *primary)
{
    primary->is_changing = true;
    primary->settled_time = (struct file_time){0};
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

/* A program on another node may have changed it a moment ago. */
static int describe_afresh(void *arg)
{
    const struct job *job = arg;

    file_renew(job->primary.fd);
    return describe(arg);
}

/* On a shared file system a descriptor may not outlive the file's deletion. */
static int describe_or_find_gone(struct job *job)
{
    const int error = describe(job);

    if ((error != -ESTALE && error != -ENOENT) || traits_of(job->primary.fd).is_private)
        return error;
    job->disk = (struct disk_state){.mode = job->primary.left.mode};
    return 0;
}

/* Synced, so that no power cut leaves a changed file that passes for intact. */
static int mark_as_behind(void *arg)
{
    struct job *job = arg;

    job->primary.mark.state = MARK_BEHIND;
    int error = mark_change(job->primary.fd, &job->primary.mark);
    const int target = error ? error : target_open_in_place(job->primary.fd, true);
    return target < 0 ? target : direct_result(close(target));
}

/* Comes before anything changes the file. */
static int end_intact(struct primary *primary)
{
    struct job job;
    int error = primary->mark.state == MARK_INTACT ? run(primary, mark_as_behind, &job, "") : 0;

    if (!error)
        primary->mark.state = MARK_BEHIND;
    return error;
}

static int set_mark(void *arg)
{
    struct job *job = arg;
    int error = describe(job);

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

/* Between `begin_change` and `end_change`. `disk` is as for `cut`. */
static int cut_to(struct primary *primary, uint64_t size, struct disk_state *disk)
{
    struct job job;

    job.size = size;
    int error = run(primary, cut, &job, "");
    *disk = job.disk;
    if (!error && size == 0)
        primary->content = CONTENT_OURS;
    return error;
}

int primary_shrink(struct primary *primary, uint64_t size, uint64_t *old_size)
{
    const struct baseline baseline = baseline_of(primary);
    struct job job;
    int error = run(primary, describe_afresh, &job, "");

    *old_size = error ? 0 : job.disk.size;
    if (!error && job.disk.size > size) {
        if (size > 0 && !baseline_holds(&baseline, &job.disk))
            return -ERR_CHANGED;
        error = end_intact(primary);
        if (error)
            return error;
        error = begin_change(primary);
        error = error ? error : cut_to(primary, size, &job.disk);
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
    struct flush_outline outline;
    bool is_renamed; /* The job's path is then the new one. */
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

/* Returns the descriptor. */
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
    const struct baseline baseline = baseline_of(&job->primary);
    enum presence presence;
    char path[PATH_MAX];

    prepare->is_renamed = file_current_path(job->primary.fd, path) == 0 &&
                          hash_name(path) != job->primary.local_name &&
                          hash_name(path) != job->primary.hidden_name;
    if (prepare->is_renamed)
        memcpy(job->path, path, sizeof path);
    file_renew(job->primary.fd);
    int error = describe_or_find_gone(job);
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
    int error = end_intact(primary);

    note_outside_time(primary, &disk);
    error = error ? error : begin_change(primary);
    if (!error && disk.size > prepare->outline.disk_limit)
        error = cut_to(primary, prepare->outline.disk_limit, &disk);
    return error;
}

int primary_prepare(struct primary *primary, const char *path, const struct flush_outline *outline,
                    struct preparation *preparation)
{
    struct prepare_job prepare = {.outline = *outline};
    char *known = must_have(strdup(path));

    primary->needs_no_name = outline->needs_no_name;
    int error = run(primary, decide_and_open, &prepare.job, known);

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

void primary_step_aside(struct primary *primary, const char *hidden)
{
    primary->hidden_name = hash_name(hidden);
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

/* Other nodes may have written a part of it. */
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
    int error = run(primary, work, job, path);
    int noted = job->disk.mode != 0 ? end_change(primary, &job->disk) : 0;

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

int primary_yield(struct primary *primary)
{
    primary->has_yielded = true;
    int error = note_baseline(primary);
    return error ? error : end_intact(primary);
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

    note_outside_time(primary, &job->disk);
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
    if (unmark->terms.is_unclosed)
        return mark_change(primary->fd, &primary->mark);
    if (unmark->terms.is_untouched && primary->flaw.inode != 0)
        return mark_change(primary->fd, &primary->flaw);
    return remove_mark(&unmark->job);
}

static int remove_mark_and_close(void *arg)
{
    struct unmark_job *unmark = arg;
    struct job *job = &unmark->job;
    const struct baseline baseline = baseline_of(&job->primary);
    int error = describe_or_find_gone(job);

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
    int error = run(primary, remove_mark_and_close, &unmark.job, path);

    if (error && unmark.is_retimed)
        end_change(primary, &unmark.job.disk);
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

    return run(primary, remove_sidecar, &job, path);
}

int primary_discard(struct primary *primary, const char *path)
{
    struct job job;

    if (primary->content == CONTENT_MIXED)
        return -EBUSY;
    char *known = must_have(strdup(path));
    int error = primary->content == CONTENT_OURS ? primary_shrink(primary, 0, &(uint64_t){0}) : 0;
    error = error ? error : run(primary, remove_mark, &job, known);
    free(known);
    return error;
}
