/* Whether a run lives, as a node that may have had none of its servers can tell. Server 0 holds a lock on the
 * roster for as long as it lives, but a file system may have no locks, or only such as other nodes do not
 * see. */
#pragma once

#include "recovery/board.h"

enum liveness {
    LIVENESS_ALIVE,
    LIVENESS_DEAD,
    LIVENESS_UNKNOWN,
};

/* Called by server 0 once it has posted the roster; and then by a server on another node, if there is one.
 * Either notes on the board if the lock is no proof. */
void liveness_take_lock(const struct board *board);
void liveness_test_lock(const struct board *board);

/* One of the above, or -errno: -ENOENT if there is no roster. */
int liveness_of(const struct board *board);

/* Whether an `flock` on the open file works, and is meant to be seen on other nodes. It takes a shared one.
 */
bool locks_are_shared(int fd);
