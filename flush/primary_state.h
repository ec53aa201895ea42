/* What the primary knows of the disk's copy, and the steps by which it changes that. */
#pragma once

#include "common/mark.h"
#include "flush/primary_host.h"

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
    struct mark flaw;    /* The flaw that the mark has replaced, or zeros. */
    uint64_t local_name; /* A hash of its path as this node's kernel last had it. That misses other nodes'
                            renames. */
    uint64_t hidden_name;

    struct disk_state left; /* The state in which we last left the file. */
    bool is_changing;       /* We are changing the file now. */
    bool has_yielded;
    enum content content;
    enum revival revival;
    int64_t atime_ns;              /* The file's access time when it was marked. */
    struct file_time outside_time; /* The time that another program has given the file since then. */
    struct file_time settled_time; /* The time that the last flush in place has given the file. */

    /* The rest describes the current attempt at a flush. */
    enum fate fate;
    int target;
    char *partial;
    bool needs_no_name;
    bool lacks_old_bytes; /* The new target does not get what only the disk had. */
};

/* What another thread works on. That thread touches only this copy of the primary, since `primary_yield` may
 * change the original meanwhile. */
struct job {
    struct primary primary;
    char path[PATH_MAX];
    uint64_t size;
    struct file_time time;
    bool is_closed;
    struct disk_state disk;
};

struct baseline primary_baseline(const struct primary *primary);
int primary_note_baseline(const struct primary *primary);

/* A program may set the time of a file that is still empty without changing its fate. */
void primary_note_outside_time(struct primary *primary, const struct disk_state *disk);

int primary_begin_change(struct primary *primary);

int primary_end_change(struct primary *primary, const struct disk_state *disk);

/* Copies the primary and `path` into `job`, and has another thread do `work` on it. `job` may be the first
 * field of a larger struct. */
int primary_run(struct primary *primary, int (*work)(void *job), struct job *job, const char *path);

int job_describe(void *arg);

/* As `job_describe`, but a deleted file whose descriptor has gone stale is described as having no links. On a
 * shared file system a descriptor may not outlive the file's deletion. */
int job_describe_or_find_gone(struct job *job);

/* Turns a mark that says "intact" into one that says "behind". Call it before anything changes the file. */
int primary_end_intact(struct primary *primary);

/* Truncates the file. Call it between `primary_begin_change` and `primary_end_change`. Leaves the mode of
 * `disk` 0 if it could not look at the file. */
int primary_cut_to(struct primary *primary, uint64_t size, struct disk_state *disk);
