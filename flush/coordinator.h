/* One flush of one file, from start to end, as the file's home conducts it: publish, prepare, write, finish,
 * record, unmark. It knows nothing of sockets or MPI. docs/architecture.md describes the steps. */
#pragma once

#include "flush/terms.h"

#define SPREAD_FROM (4 * MIB) /* The primary writes a smaller file alone. */

/* All the writes that an attempt has to bring to the disk. */
struct flush_snapshot {
    uint64_t stamp; /* The snapshot has every write with a stamp up to this one. */
    uint64_t size;
    uint64_t dirty;
    bool is_resized;
    bool is_for_room; /* Only a full cache asks for it, so bytes that are overwritten meanwhile can wait. */
    struct file_time time;
    struct flush_holder *holders; /* The coordinator frees this array. */
    size_t holder_count;
    /* This many of the first holders write the body. They are the storage servers, if there are any. */
    size_t writer_count;
};

/* What the coordinator remembers of a file between flushes. Starts out zeroed. */
struct flush_progress {
    uint64_t attempts;
    uint64_t through; /* The disk has every write through this stamp. */
};

/* `file` is what `flush_conduct` was given. All but `path`, `is_urgent` and `is_doomed` wait. Writers go on
 * meanwhile, but nothing resizes or drops the file. */
struct flush_host {
    const char *(*path)(void *file);
    bool (*is_urgent)(void *file);

    /* Fixes a stamp above every write so far, and has each of those known to lookups. */
    int (*publish)(void *file, struct flush_snapshot *snapshot);

    /* These four reach the calls of flush/primary_attempt.h and flush/writer.h. With `terms->alone` the
     * primary writes the body, and otherwise each writer its share. `damage` gets the bytes that gave
     * -ERR_DAMAGED.
     */
    int (*prepare)(void *file, uint64_t size, uint32_t servers, struct preparation *preparation);
    int (*write)(void *file, const struct share_terms *terms, const uint16_t *holders, struct range *damage);
    int (*finish)(void *file, const struct share_terms *terms, const uint16_t *holders, struct file_time time,
                  struct range *damage);
    void (*abort)(void *file);

    /* Has every member note in its catalog that the disk has the snapshot. `is_behind` gets whether the file
     * has newer writes, or writers. */
    int (*record)(void *file, const struct flush_snapshot *snapshot, bool *is_behind);

    /* Whether the file had no writer at the snapshot, and has had none since. */
    bool (*is_unchanged)(void *file);

    /* Each of these two lets the members evict what is recorded. */
    void (*allow_eviction)(void *file);
    int (*unmark)(void *file, bool is_in_place);

    /* Whether the guard has seen a program set out to delete the file. */
    bool (*is_doomed)(void *file);

    /* The file has no name any more, so its cached bytes are to go. */
    void (*note_deleted)(void *file);
};

/* `run` and `id` are as in the file's mark. Returns 0 if the bytes are where they belong. Every error is
 * explained. -ERR_DIVERTED says that the bytes went beside the file, and any other error leaves them in the
 * cache. */
int flush_conduct(const struct flush_host *host, void *file, uint64_t run, uint64_t id,
                  struct flush_progress *progress);
