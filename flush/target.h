/* The safety rules of a flush, for the servers and for recovery alike. The target is the file that takes the
 * cached bytes.
 *
 * 1. One server or node decides a file's fate, and all others follow it.
 * 2. Bytes go into the user's file only if it still has our mark and nothing else has changed it.
 * 3. The mark is durable before an old byte is overwritten.
 * 4. The end of the file is written after the rest is synced, so a file that is not whole is short.
 * 5. A new file has a name that ends in ".partial" until it is whole and synced.
 * 6. The catalog says "flushed" after the target is complete, and the mark comes off after that.
 *
 * The first three calls are pure. The others block, and any thread may make them. */
#pragma once

#include "common/file_key.h"
#include "common/file_time.h"
#include "flush/terms.h"

#include <limits.h>

#define PARTIAL_SUFFIX ".partial"
#define RECOVERED_SUFFIX ".recovered"

/* What became of the user's file. Stored: never renumber them. */
enum presence {
    FILE_IS_THERE = 1, /* It still has our mark. */
    FILE_LOST_ITS_MARK,
    FILE_IS_MISSING, /* It may have been deleted, or moved: there is no descriptor to tell by. */
    FILE_IS_DELETED,
    FOLDER_IS_GONE, /* The file was deleted with its folder, unseen by the guard and so perhaps by accident.
                     */
    FOLDER_IS_BACK,
    FILE_MAY_BE_MOVED, /* It was deleted, perhaps as the last step of a move to another file system. */
};

/* The size and time at which we last left the user's file. */
struct baseline {
    uint64_t size;
    int64_t mtime_ns;
    bool may_differ; /* We are changing the file ourselves, or have let another program. */
};

/* False if something else has changed the file. */
bool baseline_holds(const struct baseline *baseline, const struct disk_state *now);

/* `now` matters only if the file is there. */
enum fate target_fate(enum presence presence, const struct baseline *baseline, const struct disk_state *now);

/* The name of a file beside `path`, for the bytes of `file` in `run`. */
void target_name_beside(char beside[PATH_MAX], const char *path, uint64_t run, uint64_t file,
                        const char *suffix);

/* Both return a descriptor for writing, or an error. `file` is the user's, open in any way. `overwrites` says
 * that it has bytes which we have not touched yet. */
int target_open_in_place(int file, bool overwrites);
int target_create(const char *partial, uint32_t permissions);

/* Copies `file` to the start of a new target, up to `limit`. */
int target_copy_from(int target, int file, uint64_t limit);

/* Syncs, and drops the file from the page cache, since the logs have its bytes. */
int target_sync(int target);

/* Gives a file its modification time, unless that is zeros or the file is another user's. `disk` goes in
 * as its state, and comes out so. Returns whether a change from now on will show in that time: where a file
 * system has whole seconds, one within the same second would not. */
bool target_set_time(int file, const struct file_time *time, struct disk_state *disk);

/* Once all is written: makes the target at least `size` long, sets its time, and syncs it. */
int target_complete(int target, uint64_t size, const struct file_time *time);

/* Marks a new target, which has its final name, so that `verify` fails it as a copy of a file that was not
 * whole. */
int target_mark_as_partial(int target, uint64_t run, uint64_t file);

/* Gives a complete new target its name. Without `replaces`, a file of that name makes it fail. */
int target_name(const char *partial, const char *name, bool replaces);
