#include "recovery/decider.h"

#include "common/direct_calls.h"
#include "common/folders.h"
#include "common/mark.h"
#include "recovery/kept_files.h"
#include "recovery/replay.h"

#include <stdio.h>

/* Tries every path that any server had for the file, and then searches near the primary's. */
static int locate(struct decider *decider, const struct planned_file *file, struct located *located)
{
    const struct noted_file *all = &file->noted;
    const struct sought sought = {decider->part->run, all->id, all->key.inode, all->key.birth};
    const char *last = file->decision.path && *file->decision.path ? file->decision.path : all->path;

    *located = (struct located){.presence = FILE_IS_MISSING, .fd = -1};
    snprintf(located->path, sizeof located->path, "%s", last);
    int error = locate_at(&sought, last, located);
    for (size_t rank = 0; located->fd < 0 && rank < decider->count; rank++) {
        const struct noted_file *noted = part_noted(&decider->parts[rank], all->id);

        if (noted && strcmp(noted->path, last) != 0) {
            const int unknown = locate_at(&sought, last = noted->path, located);
            error = error ? error : unknown;
        }
    }
    if (located->fd < 0) {
        const int unknown = locate_near(&sought, all->path, &decider->memory, located);
        error = error ? error : unknown;
    }
    return located->fd < 0 ? error : 0;
}

static int exists(const char *path)
{
    return access(path, F_OK) == 0 ? 1 : errno == ENOENT || errno == ENOTDIR ? 0 : -errno;
}

static int adopt_target(struct decision *decision, int fd)
{
    struct file_key key;
    int error = file_describe(fd, &key, NULL);

    if (error)
        return error;
    decision->facts.target++;
    decision->facts.inode = key.inode;
    decision->facts.birth = key.birth;
    decision->facts.stage = DECISION_MADE;
    return 0;
}

static int change_mark(int fd, enum mark_state state)
{
    struct mark mark;
    int error = mark_read(fd, &mark);

    if (!error && mark.inode == 0) { /* It is of format 1. */
        struct file_key key = {0};
        error = file_describe(fd, &key, NULL);
        mark.inode = key.inode;
    }
    mark.state = state;
    return error ? error : mark_change(fd, &mark);
}

/* The disk may have the last whole checkpoint, and recovery may yet fail to bring a newer one. */
static int end_intact(const struct decider *decider, const struct located *located)
{
    struct mark mark;
    int error = mark_read(located->fd, &mark);

    if (error || mark.state != MARK_INTACT)
        return error;
    kept_save_intact(decider->state_dir, located->fd, located->path, &mark);
    return change_mark(located->fd, MARK_BEHIND);
}

static int decide_in_place(struct decider *decider, struct planned_file *file, const struct located *located)
{
    struct catalog_entry changing = file->noted.disk;
    int error = end_intact(decider, located);
    int target = error ? error : target_open_in_place(located->fd, located->disk.size > 0 && !changing.value);

    if (target < 0)
        return target;
    /* A later recovery must not take our own writes for another program's. */
    changing.value = true;
    error = changing.kind && !file->noted.disk.value ? part_note_about(decider->part, &file->noted, &changing)
                                                     : 0;
    /* The holders write all that lies beyond the limit anew, so this can be repeated. */
    if (!error && located->disk.size > file->disk_limit)
        error = direct_result(ftruncate(target, (off_t)file->disk_limit));
    close(target);
    return error ? error : adopt_target(&file->decision, located->fd);
}

/* Names the saved file. It goes beside the user's, or if that folder is gone or closed to us, in the state
 * folder. */
static int name_saved(const struct decider *decider, struct decision *decision)
{
    char near[PATH_MAX];
    char saved[PATH_MAX];

    snprintf(near, sizeof near, "%s", decision->path);
    strrchr(near, '/')[1] = '\0';
    const int refusal = direct_result(access(near, W_OK));
    if (!refusal)
        snprintf(near, sizeof near, "%s", decision->path);
    else if (refusal == -ENOENT || refusal == -ENOTDIR || refusal == -EACCES || refusal == -EROFS)
        snprintf(near, sizeof near, "%s/recovered%s", decider->state_dir, strrchr(decision->path, '/'));
    else
        return refusal;
    target_name_beside(saved, near, decider->part->run, decision->facts.file, RECOVERED_SUFFIX);
    must_set_text(&decision->saved, saved);
    return 0;
}

/* The saved file lacks what was lost, and what only the disk had. */
static int mark_saved(const struct decider *decider, const struct planned_file *file, bool is_whole)
{
    if (file->holder_count == 0 || (is_whole && file->noted.disk.size == 0))
        return 0;
    const int fd = direct_open(AT_FDCWD, file->decision.saved, O_RDONLY, 0);
    const int error = fd < 0 ? fd : target_mark_as_partial(fd, decider->part->run, file->noted.id);

    if (fd >= 0)
        close(fd);
    return error;
}

/* The user's file is another program's work now. But if some of ours is lost, it may be half of each. */
static int finish_beside(struct decider *decider, struct planned_file *file, bool is_whole)
{
    struct decision_facts *facts = &file->decision.facts;
    struct located located = {.fd = -1};
    int error = mark_saved(decider, file, is_whole);

    if (!error && is_whole && facts->presence == FILE_IS_THERE)
        error = locate(decider, file, &located);
    if (located.presence == FILE_IS_THERE)
        error = mark_remove(located.fd, located.path);
    if (located.fd >= 0)
        close(located.fd);
    if (!error) {
        facts->stage = DECISION_FINISHED;
        facts->is_whole = is_whole;
        facts->size = file->holder_count > 0 ? file->size : 0;
    }
    return error;
}

static int decide_beside(struct decider *decider, struct planned_file *file)
{
    struct decision *decision = &file->decision;
    char partial[PATH_MAX];
    int error = name_saved(decider, decision);
    const int is_saved = error ? error : file->holder_count == 0 ? 1 : exists(decision->saved);

    /* A target gets its name only once it is complete. */
    if (is_saved)
        return is_saved < 0 ? is_saved : finish_beside(decider, file, file->flawed_part < 0);
    decision_target_path(decision, partial);
    make_parents_of(partial);
    int target = target_create(partial, 0600);
    if (target < 0)
        return target;
    error = adopt_target(decision, target);
    close(target);
    return error;
}

/* Scratch is not worth saving elsewhere, and goes altogether unless some of it is on disk already. */
static bool is_unwanted(const struct planned_file *file, enum fate fate, const struct located *located)
{
    if (file->noted.mode != FLUSH_OFF)
        return false;
    return located->presence != FILE_IS_THERE || (fate == FATE_IN_PLACE && located->disk.size == 0);
}

/* The recovery of format 1 took a mark off without noting that the file was finished. */
static bool was_finished_unnoted(const struct decider *decider, const struct planned_file *file,
                                 const struct located *located)
{
    return decider->board_format == 1 && located->presence == FILE_LOST_ITS_MARK && file->noted.disk.value &&
           located->disk.size >= file->size;
}

static int decide_to_drop(struct decision *decision, const struct located *located)
{
    /* The name goes first: without its mark, the file would pass for whole. */
    int error = located->presence == FILE_IS_THERE ? direct_unlink(AT_FDCWD, located->path, 0) : 0;

    if (error)
        return error;
    if (located->presence == FILE_IS_THERE)
        mark_remove(located->fd, located->path);
    decision->facts.fate = FATE_DROPPED;
    decision->facts.stage = DECISION_FINISHED;
    decision->facts.is_whole = true;
    return 0;
}

static int decide_anew(struct decider *decider, struct planned_file *file, const struct located *located)
{
    const struct catalog_entry *left = &file->noted.disk;
    struct decision *decision = &file->decision;
    const struct baseline baseline = {left->size, left->mtime_ns, !left->kind || left->value};
    const enum fate fate = target_fate(located->presence, &baseline, &located->disk);

    decision->facts.stage = DECISION_NONE;
    decision->facts.presence = located->presence;
    decision->facts.fate = fate;
    if (is_unwanted(file, fate, located) || was_finished_unnoted(decider, file, located))
        return decide_to_drop(decision, located);
    return fate == FATE_IN_PLACE ? decide_in_place(decider, file, located) : decide_beside(decider, file);
}

static int decide(struct decider *decider, struct planned_file *file)
{
    struct decision *decision = &file->decision;
    const bool is_made = decision->facts.stage == DECISION_MADE;
    struct located located;

    if (is_made && decision->facts.fate == FATE_BESIDE) {
        const int target = replay_find_target(file, decider->part);
        if (target != -ENOENT)
            return target < 0 ? target : direct_result(close(target));
    }
    int error = locate(decider, file, &located);
    if (error)
        return error;
    must_set_text(&decision->path, located.path);
    if (!(is_made && decision->facts.fate == FATE_IN_PLACE && located.presence == FILE_IS_THERE))
        error = decide_anew(decider, file, &located);
    if (located.fd >= 0)
        close(located.fd);
    return error;
}

static int complete_target(const struct planned_file *file, int found, int last_byte, uint64_t *size)
{
    struct disk_state disk = {0};
    int target = target_open_in_place(found, false);
    int error = target < 0 ? target : last_byte < 0 ? 0 : replay_last_byte(file, last_byte, target);

    error = error ? error : target_complete(target, file->size, &file->noted.time);
    error = error ? error : file_describe(target, NULL, &disk);
    if (target >= 0)
        close(target);
    *size = disk.size;
    return error;
}

static int finish(struct decider *decider, struct planned_file *file)
{
    struct decision *decision = &file->decision;
    const struct replay_progress progress = plan_replay_progress(file, decider->parts);
    const bool is_whole = progress.flawed_part < 0 && !progress.has_damage;
    char path[PATH_MAX];

    if (decision->facts.fate == FATE_IN_PLACE && !progress.has_all_synced) {
        /* The file stays short, and keeps its mark. */
        decision->facts.stage = DECISION_FINISHED;
        return 0;
    }
    const int found = replay_find_target(file, decider->part);
    int error = found < 0 ? found : complete_target(file, found, progress.last_byte, &decision->facts.size);

    decision_target_path(decision, path);
    if (!error && decision->facts.fate == FATE_BESIDE) {
        error = target_name(path, decision->saved, true);
        error = error ? error : finish_beside(decider, file, is_whole);
    } else if (!error && !is_whole) { /* It has its full length, but keeps its mark. */
        decision->facts.stage = DECISION_FINISHED;
    } else if (!error) {
        /* Without this note, a recovery that found the mark off would save a needless copy. */
        part_note_about(
            decider->part, &file->noted,
            &(struct catalog_entry){.kind = CATALOG_FLUSHED, .file = file->noted.id, .stamp = UINT64_MAX});
        error = file->noted.closed ? mark_remove(found, path) : change_mark(found, MARK_UNCLOSED);
        decision->facts.stage = error ? DECISION_MADE : DECISION_FINISHED;
        decision->facts.is_whole = !error;
    }
    if (found >= 0)
        close(found);
    return error;
}

static void revise(struct decider *decider, struct planned_file *file,
                   int (*step)(struct decider *, struct planned_file *))
{
    struct decision before = {0};

    decision_copy(&before, &file->decision);
    file->decision.facts.file = file->noted.id;
    file->decision.facts.failure = -error_to_errno(step(decider, file));
    file->decision.facts.revision += !decision_equal(&before, &file->decision);
    decision_free(&before);
}

void decider_decide(struct decider *decider, struct planned_file *file)
{
    revise(decider, file, decide);
}

void decider_finish(struct decider *decider, struct planned_file *file)
{
    revise(decider, file, finish);
}
