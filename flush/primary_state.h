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

struct baseline primary_baseline(const struct primary *primary);
int primary_note_baseline(const struct primary *primary);

/* A program may set the time of a file that is still empty without changing its fate. */
void primary_note_outside_time(struct primary *primary, const struct disk_state *disk);

int primary_begin_change(struct primary *primary);

int primary_end_change(struct primary *primary, const struct disk_state *disk);

/* `job` may be the first field of a larger one. */
int primary_run(struct primary *primary, int (*work)(void *job), struct job *job, const char *path);

int job_describe(void *arg);

/* On a shared file system a descriptor may not outlive the file's deletion. */
int job_describe_or_find_gone(struct job *job);

/* Comes before anything changes the file. */
int primary_end_intact(struct primary *primary);

/* Between the beginning and the end of a change. Leaves the mode of `disk` 0 if it could not look. */
int primary_cut_to(struct primary *primary, uint64_t size, struct disk_state *disk);
