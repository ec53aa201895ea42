/* The simulated file systems. /shm, /ssd and /local are each node's own; /pfs, /bb, /scratch and /home are
 * shared.
 *
 * A call to any but /shm takes a while, and may stall or fail. A write to /pfs or /local is durable only once
 * its node has synced it, and is undone if that sync fails or the node is lost. */
#pragma once

#include "common/mark.h"
#include "common/range.h"
#include "tests/world/world.h"

enum disk_kind { DISK_SHM, DISK_SSD, DISK_LOCAL, DISK_PFS, DISK_BB, DISK_SCRATCH, DISK_HOME, DISK_KINDS };

struct disk {
    enum disk_kind kind;
    uint64_t device;
    struct inode *root;
    uint64_t stalled_until;
    uint64_t failing_until;
    uint64_t failure_odds; /* One call in so many fails, */
    int failure;           /* with this errno. */
};

struct name {
    char *text;
    struct inode *inode;
    struct name *prev, *next;
};

struct unsynced {
    int node;
    struct range range;
};

struct inode {
    struct disk *disk;
    uint64_t number;
    uint32_t mode;
    uint32_t links;
    uint64_t size;
    uint64_t mtime;
    uint64_t ctime;
    char *bytes; /* Both are NULL until needed. */
    char *durable;
    struct unsynced *unsynced;
    size_t unsynced_count;
    char mark[MARK_TEXT_MAX];
    size_t mark_length;
    struct name *names;        /* In a folder. */
    char *link;                /* Of a symbolic link. */
    struct open_file *locks;   /* Those that hold an flock. */
    void (*on_unmark)(void *); /* Called with `watcher`. */
    void *watcher;
};

struct open_file {
    struct description description;
    struct inode *inode;
    int flags;
    int node;
    char *path; /* As that node's kernel has it: renames by other nodes do not change it. */
    bool is_unlinked;
    int lock; /* LOCK_SH, LOCK_EX or 0. */
    struct open_file *next_lock;
    struct open_file *prev, *next;
};

struct disk *disk_of(int node, enum disk_kind kind);

/* Counts a step and, but on /shm, lets time pass. Returns 0, or the errno with which the call fails. */
int disk_call(struct disk *disk, const char *what, const char *path);

/* Undoes the node's unsynced writes, and empties its own file systems. */
void disks_lose_node(int node);

/* Where a path leads on a node. `error` is an errno if its folder does not exist. */
struct place {
    struct disk *disk;
    struct inode *folder; /* NULL for the top of a file system, and for /proc/self/fd/N. */
    const char *name;
    struct inode *inode; /* NULL if there is no such file. */
    int error;
};

struct place place_find(int node, const char *path);

/* The first makes the inode too. */
struct inode *place_create(const struct place *place, uint32_t mode);
void place_link(const struct place *place, struct inode *inode);
void place_unlink(const struct place *place, int node, const char *path);
void place_rename(int node, const char *from, const char *to);

struct inode *inode_make(struct disk *disk, uint32_t mode);
bool inode_is_behind(const struct inode *inode); /* It has a mark that is no flaw. */
char *inode_bytes(struct inode *inode);
const char *inode_durable_bytes(struct inode *inode);
void inode_write(struct inode *inode, int node, const void *bytes, struct range range);
void inode_resize(struct inode *inode, uint64_t size);

/* Makes the node's writes durable, or undoes them. */
void inode_sync(struct inode *inode, int node, bool succeeds);

/* Returns a descriptor of the calling process. */
int inode_open(struct inode *inode, const char *path, int flags);
struct open_file *open_file_of(int fd);
void open_file_unlock(struct open_file *file);
