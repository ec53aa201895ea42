/* Where a file system is not coherent, this node may remember an old size, old bytes, or a name that another
 * node has taken away. Its server knows when: see server/member/stale.h. */
#pragma once

#include "client/client.h"

/* The tries at opening one path, as the *at calls take it. The last two fields start out zeroed. */
struct looking {
    int folder;
    const char *path;
    double deadline;
    bool is_last; /* The node has had time enough, so what it finds now is so. */
};

/* Has this node's view of the file `fd` renewed if the cache has changed the disk since; with `always`, also
 * for what others may have done. With `looking`, -ESTALE says that the file is no longer at that path. */
int client_catch_up(struct client *client, int fd, const struct looking *looking, bool always);

/* A try has led to a wrong file, or to none. Returns whether another may do better, after a pause if need be.
 */
bool look_again(struct looking *looking);

/* A hash of the path that the file has now, or 0. */
uint64_t name_of(int fd);
