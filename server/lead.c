/* The lead is the server that set a file's mark. It alone shrinks the real file, writes its end, and watches
 * for other programs' changes to it. */
#include "server/member.h"

#include "common/direct_calls.h"
#include "common/mark.h"
#include "flush/block.h"
#include "recovery/names.h"

#include <stdio.h>

struct lead {
    struct disk_state disk; /* As we left it. */
    bool changing;          /* We are at it, so it may differ. */
    bool yielded;           /* Another program may be. */
    bool was_empty;
    bool torn; /* It is no longer as we found it. */
    bool lost_folder;
    bool recreated;
    int target;         /* During a flush. */
    uint32_t diversion; /* REPORT_CHANGED or REPORT_RECREATED, if the target is another file. */
};

static int note_disk(struct member *member, bool changing)
{
    struct lead *lead = member->lead;

    lead->changing = changing;
    return journal_note(member, (struct catalog_entry){.kind = CATALOG_DISK,
                                                       .value = changing || lead->yielded,
                                                       .stamp = atomic_load(&member->server->control->clock),
                                                       .size = lead->disk.size,
                                                       .mtime_ns = lead->disk.mtime_ns});
}

static int note_change_over(struct member *member)
{
    int error = file_describe(member->fd, NULL, &member->lead->disk);

    return error ? error : note_disk(member, false);
}

static bool was_changed(const struct lead *lead, const struct disk_state *now)
{
    if (lead->changing || lead->yielded || (now->size == 0 && lead->disk.size == 0))
        return false;
    return now->size != lead->disk.size || now->mtime_ns != lead->disk.mtime_ns;
}

int lead_mark(struct member *member, const struct disk_state *disk)
{
    struct mark mark = {.run = member->server->run, .file = member->id};

    snprintf(mark.instance, sizeof mark.instance, "%s", member->server->settings.instance);
    member->lead = NEW(struct lead);
    *member->lead = (struct lead){.disk = *disk, .was_empty = disk->size == 0, .target = -1};
    int error = note_disk(member, false);
    if (!error)
        error = mark_set(member->fd, &mark);
    if (error)
        lead_free(member);
    return error;
}

int lead_target(const struct member *member)
{
    return member->lead ? member->lead->target : -1;
}

static void partial_path(const struct member *member, char path[PATH_MAX])
{
    beside_path(path, member->path, member->server->run, member->id);
    snprintf(path + strlen(path), PATH_MAX - strlen(path), PARTIAL_SUFFIX);
}

static void close_target(struct member *member)
{
    char partial[PATH_MAX];

    if (member->lead->target < 0)
        return;
    close(member->lead->target);
    member->lead->target = -1;
    partial_path(member, partial);
    if (member->lead->diversion)
        direct_unlink(AT_FDCWD, partial, 0);
}

void lead_free(struct member *member)
{
    if (member->lead)
        close_target(member);
    free(member->lead);
    member->lead = NULL;
}

/* What a thread does to the real file. It sees nothing that the server's own thread changes. */
struct disk_work {
    int fd;
    int target;
    uint64_t size;
    bool sync_first;
    bool copy_first;
    const struct order *order;
    const struct settings *settings;
    struct flush_plan layout;
};

static int shrink(void *arg)
{
    const struct disk_work *work = arg;
    int fd = file_reopen(work->fd, O_WRONLY);

    if (fd < 0)
        return fd;
    int error = direct_result(ftruncate(fd, (off_t)work->size));
    close(fd);
    return error;
}

static int shrink_to(struct member *member, uint64_t size)
{
    int error = note_disk(member, true);

    member->lead->torn = true;
    if (!error)
        error = task_offload(shrink, &(struct disk_work){.fd = member->fd, .size = size});
    int noted = note_change_over(member);
    return error ? error : noted;
}

int order_shrink(struct member *member, const struct order *order, struct report *report)
{
    int error = file_describe(member->fd, NULL, &report->disk);

    if (!error && report->disk.size > order->size)
        error = order->size > 0 && was_changed(member->lead, &report->disk) ? -ESTALE
                                                                            : shrink_to(member, order->size);
    member->lead->was_empty |= !error && order->size == 0;
    return error;
}

static bool folder_exists(const char *path)
{
    char folder[PATH_MAX];
    struct stat status;

    snprintf(folder, sizeof folder, "%s", path);
    strrchr(folder, '/')[1] = '\0';
    return direct_stat(AT_FDCWD, folder, &status, 0) != -ENOENT;
}

/* A file that was deleted is given up. One that went with its folder, unseen by the guard, may have been lost
 * by accident: that is an error, and the file is made again when the folder is. */
static int judge(struct member *member, struct report *report)
{
    struct lead *lead = member->lead;

    lead->diversion = 0;
    if (report->disk.links > 0) {
        lead->diversion = was_changed(lead, &report->disk) ? REPORT_CHANGED : 0;
    } else if (!folder_exists(member->path)) {
        lead->lost_folder = true;
        report->flags |= REPORT_NO_FOLDER;
        return -ENOENT;
    } else if (lead->lost_folder) {
        lead->diversion = REPORT_RECREATED;
    } else {
        report->flags |= REPORT_DELETED;
    }
    report->flags |= lead->diversion;
    return 0;
}

static int open_target(void *arg)
{
    struct disk_work *work = arg;

    work->layout = layout_choose(work->fd, work->size, (uint32_t)work->order->number, &work->order->stripes,
                                 work->settings);
    if (work->target >= 0)
        return work->copy_first ? copy_file_content(work->fd, work->target) : 0;
    work->target = file_reopen(work->fd, O_WRONLY);
    if (work->target < 0)
        return work->target;
    /* The mark must outlast a power cut that finds old and new bytes mixed. */
    return work->sync_first ? direct_result(fsync(work->target)) : 0;
}

int order_prepare(struct member *member, const struct order *order, struct report *report)
{
    struct lead *lead = member->lead;
    struct disk_work work = {
        .fd = member->fd, .target = -1, .order = order, .settings = &member->server->settings};
    char path[PATH_MAX];
    int error = file_describe(member->fd, NULL, &report->disk);

    if (!error && file_current_path(member->fd, path) == 0 && strcmp(path, member->path) != 0)
        error = journal_rename(member, path);
    if (!error)
        error = judge(member, report);
    if (error || report->flags & REPORT_DELETED)
        return error;
    work.size = max_u64(order->size, lead->diversion == REPORT_CHANGED ? 0 : report->disk.size);
    work.sync_first = report->disk.size > 0 && !lead->torn;
    work.copy_first = lead->diversion == REPORT_RECREATED;
    if (lead->diversion) {
        partial_path(member, path);
        work.target =
            direct_open(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, report->disk.mode & 0777);
        error = work.target < 0 ? work.target : 0;
    } else {
        lead->torn = true;
        error = note_disk(member, true);
    }
    if (!error)
        error = task_offload(open_target, &work);
    lead->target = work.target;
    report->layout = work.layout;
    if (error)
        order_abort(member, order, report);
    return error;
}

static int give_final_name(struct member *member)
{
    struct lead *lead = member->lead;
    char partial[PATH_MAX];
    char beside[PATH_MAX];

    partial_path(member, partial);
    beside_path(beside, member->path, member->server->run, member->id);
    if (lead->diversion == REPORT_CHANGED)
        return direct_rename(AT_FDCWD, partial, AT_FDCWD, beside, 0);
    int error = lead->recreated ? direct_rename(AT_FDCWD, partial, AT_FDCWD, member->path, 0)
                                : direct_link(AT_FDCWD, partial, AT_FDCWD, member->path, 0);
    lead->recreated |= !error;
    return error;
}

static int seal(void *arg)
{
    const struct disk_work *work = arg;

    return flush_seal(work->target, work->size);
}

int order_finish(struct member *member, const struct order *order, struct report *report)
{
    struct lead *lead = member->lead;
    int error = share_write_range(member, order, (struct range){order->size, order->layout.size}, report);

    if (!error)
        error = task_offload(seal, &(struct disk_work){.target = lead->target, .size = order->layout.size});
    if (!error)
        error = lead->diversion ? give_final_name(member) : note_change_over(member);
    close_target(member);
    return error;
}

int order_abort(struct member *member, const struct order *order, struct report *report)
{
    (void)order, (void)report;
    close_target(member);
    return member->lead->changing ? note_change_over(member) : 0;
}

int order_yield(struct member *member, const struct order *order, struct report *report)
{
    (void)order, (void)report;
    member->lead->yielded = true;
    return note_disk(member, member->lead->changing);
}

int order_unmark(struct member *member, const struct order *order, struct report *report)
{
    int error = file_describe(member->fd, NULL, &report->disk);

    (void)order;
    if (!error && (member->lead->yielded || was_changed(member->lead, &report->disk)))
        report->flags |= REPORT_CHANGED;
    return error ? error : mark_remove(member->fd, member->path);
}

static void remove_scratch(const struct member *member)
{
    struct file_key key;
    char path[PATH_MAX];

    if (member->fd < 0 || file_current_path(member->fd, path) != 0)
        snprintf(path, sizeof path, "%s", member->path);
    int fd = direct_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW, 0);
    if (fd < 0)
        return;
    if (file_describe(fd, &key, NULL) == 0 && file_key_equal(&key, &member->key)) {
        mark_remove(fd, path);
        direct_unlink(AT_FDCWD, path, 0);
    }
    close(fd);
}

/* A file whose old bytes are partly overwritten keeps its mark: it must not pass for whole. */
int order_discard(struct member *member, const struct order *order, struct report *report)
{
    const struct lead *lead = member->lead;

    if (order->flags & ORDER_REMOVES)
        remove_scratch(member);
    if (order->flags & ORDER_REMOVES || !lead)
        return 0;
    if (lead->torn && !lead->was_empty)
        return -EBUSY;
    int error = lead->torn ? order_shrink(member, &(struct order){0}, report) : 0;
    return error ? error : mark_remove(member->fd, member->path);
}
