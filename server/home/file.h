/* The table of a home's files, their mutexes and their states, and the giving of orders. A call that gives
 * orders needs the file's mutex, and waits. */
#pragma once

#include "server/home/private.h"

/* Each returns the file with its mutex locked, or NULL. `disk` stands for its file system in the flush queue.
 */
struct home_file *home_make(struct home_rounds *rounds, const struct file_key *key, uint64_t disk);
struct home_file *home_enter(struct server *server, uint64_t id);
struct home_file *home_enter_by_key(struct server *server, const struct file_key *key);
void home_leave(struct home_file *file);

/* These find a file without locking its mutex, and give NULL if there is none. */
struct home_file *home_find(const struct server *server, uint64_t id);
struct home_file *home_find_by_key(const struct server *server, const struct file_key *key);

/* Has a task call `home_review` (life.h). Needs no mutex, and does not wait. */
void home_review_later(struct home_file *file);

/* Keeps the struct from being freed until `home_unuse`, though the file may become FILE_GONE. */
void home_use(struct home_file *file);
void home_unuse(struct home_file *file);

/* Checks the invariant, and unlocks. A broken invariant ends the server, and leaves its logs to recovery. */
void home_unlock(struct home_file *file);

/* Gives up the mutex until something has changed. The file may be FILE_GONE afterwards. */
void home_await_change(struct home_file *file);

/* Gives the file its next state, by the table in server/home/states.c, which must allow the event. The caller
 * has updated the file's counts first. */
void home_step(struct home_file *file, enum file_event event);

static inline bool home_is_marked(const struct home_file *file)
{
    return file_state_is_marked(file->state);
}

/* Its programs are about to use the disk's copy, whether or not that has a name. */
static inline bool home_is_wanted_on_disk(const struct home_file *file)
{
    return file->is_demoted && file->counts.opens > 0;
}

/* It is deleted, and no program has a use for its flush. */
static inline bool home_is_forsaken(const struct home_file *file)
{
    return file->is_deleted && !home_is_wanted_on_disk(file);
}

/* These give an order and wait. The first goes to some members, and returns a report from each for the caller
 * to free. The second goes to all members, and the third to the primary. */
struct report *home_order_each(struct home_file *file, const uint16_t *to, size_t count, struct order order);
struct report home_order(struct home_file *file, struct order order);
struct report home_order_primary(struct home_file *file, struct order order);

/* A stamp above that of every write so far. */
uint64_t home_fresh_stamp(struct home_file *file);

/* Returns the size as far as the cache has it, whatever the disk has. It also brings the file's `time` up to
 * date. */
uint64_t home_size(struct home_file *file);

/* The size of a marked file, given that of the disk's copy. */
uint64_t home_true_size(struct home_file *file, uint64_t disk_size);

int home_rename(struct home_file *file, const char *path);

/* Drops the cached copy, which must be clean or saved. */
void home_forget(struct home_file *file);

/* Tells the members of a file without a mark that the disk has all of it. */
void home_end_writing(struct home_file *file);

/* What the members may still admit, given the writers that the home knows of. */
enum admission home_admission(const struct home_file *file);

/* A marked file has no writer that the home knows of: takes the state that the members' report calls for. */
void home_note_strays(struct home_file *file, const struct report *report);

/* Decides whether the file counts as closed, and sets `is_unclosed`. Writers that have changed nothing,
 * killed or not, leave that as it was. */
void home_judge_writers(struct home_file *file, const struct report *report);

/* Tells other nodes that the primary has changed the disk's copy, since they may still remember its
 * `old_size` bytes. */
void home_tell_of_change(struct home_file *file, uint64_t old_size);
