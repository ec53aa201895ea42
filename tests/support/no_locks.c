/* Preloaded, it takes `flock` from all file systems but tmpfs. With TEST_LOCKS=local every lock is granted,
 * as if its holder were on another node; else each fails with ENOSYS. */
#include <errno.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

__attribute__((visibility("default"))) int flock(int fd, int operation)
{
    const char *locks = getenv("TEST_LOCKS");
    struct statfs system;

    if (fstatfs(fd, &system) != 0 || system.f_type == TMPFS_MAGIC)
        return (int)syscall(SYS_flock, fd, operation);
    errno = ENOSYS;
    return locks && strcmp(locks, "local") == 0 ? 0 : -1;
}
