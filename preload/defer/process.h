/* libunivistor-defer.so stands in for libc's calls on paths, and is preloaded only where there are deferred
 * folders. What it does not serve goes on to the guard. This is what it knows of its process. */
#pragma once

#include "preload/capture/partner.h"

/* NULL until the library has begun, and if it is to do nothing in this process. */
extern const struct capture_partner *capture;

/* The first says whether the path is a deferred folder or lies in one. The second says whether it is one or
 * has one below it. */
bool is_deferred(const char *path);
bool is_above_deferred(const char *path);

/* The first gives the deferred folder that has this path in it, or NULL. The second gives one on that device,
 * or else any. */
const char *deferred_folder_of(const char *path);
const char *deferred_folder_on(uint64_t device);

/* The `st_ino` of a draft. No file system gives an inode such a number. */
static inline uint64_t draft_inode(uint64_t id)
{
    return id | (uint64_t)1 << 62;
}

/* The real path of the folder that users spell in this way, or NULL. */
const char *real_spelling(const char *path);

mode_t process_umask(void);

/* Whether it may read and write any file. */
bool process_is_privileged(void);

/* One call's client: the process's own, or else a connection of its own. */
struct borrowed {
    struct client *client; /* NULL if no server runs. */
    bool is_shared;
    int refusal; /* Without a client: -EBUSY if the disk is behind, which the user has been told. */
};

/* Gets a client for a call on `path`. Without a server, it checks the mark of that path's deferred folder. */
struct borrowed client_borrow(const char *path);
void client_give_back(struct borrowed borrowed);

/* Whether this thread is connecting, and so makes calls of the cache's own. */
bool is_connecting(void);
