/* Which file is this? The same answer on every node, under any name, and a new one when an inode's number
 * is used again. */
#pragma once

#include "common/file_system.h"

#include <stdbool.h>
#include <stdint.h>

struct file_key {
    uint64_t system; /* The file system; one that is private to a node differs from node to node. */
    uint64_t inode;
    uint64_t birth; /* From the inode's generation or birth time; 0 where neither is known. */
};

/* What the disk showed of a file at one moment. */
struct disk_state {
    uint64_t size;
    int64_t mtime_ns;
    int64_t ctime_ns;
    int64_t atime_ns;
    uint32_t links;
    uint32_t mode;
};

/* Where a key's `birth` came from. Two processes get the same key only if they had the same source. */
enum birth_source { BIRTH_FROM_HANDLE = 1, BIRTH_FROM_TIME };

/* What one process saw of an open file. */
struct file_facts {
    struct file_key key;
    struct disk_state disk;
    uint64_t device; /* The number of its file system on this node. */
    uint32_t birth_source;
    struct traits traits;
};

int file_examine(int fd, struct file_facts *facts);

/* Describes an open file; O_PATH will do. Either result may be NULL. Makes raw system calls, so the guard
 * can use it. */
int file_describe(int fd, struct file_key *key, struct disk_state *state);

/* Whether nobody has read the file since its access time was `atime_ns`. False where that cannot be told: on
 * a shared file system, or one that keeps no access times. It reads the file to find that out. */
bool file_is_unread(int fd, int64_t atime_ns);

/* Returns a number that all hosts on one kernel have in common, as containers do, which may thus share its
 * disks. 0 if it is not known. */
uint64_t machine_id(void);

bool file_key_equal(const struct file_key *a, const struct file_key *b);

/* The home server of a file: the one that knows whether it is cached, and orders what happens to it. */
int file_key_home(const struct file_key *key, int servers);

/* The absolute path that an open file has now, in PATH_MAX bytes. If the name that it was opened by is
 * gone, gives that name and -ENOENT. */
int file_current_path(int fd, char *path);

/* Opens the same file again, with other flags. Returns the descriptor or -errno. An owner may write to a
 * file that was made read-only after it was opened, as the first descriptor could. */
int file_reopen(int fd, int flags);

/* A path of the folder that `path` is in, in PATH_MAX bytes. */
void path_folder(const char *path, char *folder);

/* A path that leads to the open file whatever its name, for calls that refuse an O_PATH descriptor. */
#define FILE_LINK_PATH_MAX 32
void file_link_path(int fd, char *path);

/* Lets the owner read and write a file whose permissions forbid it. Returns the permissions to restore, or
 * -EACCES if they are not what is in the way. */
int file_lend_access(int fd);
void file_restore_access(int fd, int permissions);
