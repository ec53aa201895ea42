#include "recovery/liveness.h"

#include "common/error.h"
#include "common/file_system.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

static bool is_on_mount_with_local_locks(int fd)
{
    struct glance glance;

    return file_glance(fd, "", AT_EMPTY_PATH, &glance) == 0 && !traits_on(fd, glance.device).is_private &&
           mount_has_local_locks(glance.device);
}

bool locks_are_shared(int fd)
{
    return flock(fd, LOCK_SH | LOCK_NB) == 0 && !is_on_mount_with_local_locks(fd);
}

/* The descriptor stays open for as long as this process lives. */
void liveness_take_lock(const struct board *board)
{
    const int fd = board_open_roster(board);

    if (fd < 0 || flock(fd, LOCK_EX) != 0 || is_on_mount_with_local_locks(fd))
        board_put(board, POSTING_UNLOCKED, 0, "", 0);
}

void liveness_test_lock(const struct board *board)
{
    if (liveness_of(board) == LIVENESS_DEAD)
        board_put(board, POSTING_UNLOCKED, 0, "", 0);
}

int liveness_of(const struct board *board)
{
    const int fd = board_open_roster(board);

    if (fd < 0)
        return fd == -ENOTDIR ? -ENOENT : fd;
    const bool is_held = flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    const bool is_proof = !is_held && locks_are_shared(fd);
    close(fd);
    /* The lock of a lost node stays until the file system gives that node up. */
    if (board_has(board, POSTING_SILENT, 0) == 1)
        return LIVENESS_DEAD;
    if (is_held)
        return LIVENESS_ALIVE;
    const int is_unlocked = is_proof ? board_has(board, POSTING_UNLOCKED, 0) : 1;
    return is_unlocked < 0 ? is_unlocked : is_unlocked ? LIVENESS_UNKNOWN : LIVENESS_DEAD;
}
