/* File calls that go straight to the kernel, past the POSIX guard. Each returns its result or -errno. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline int direct_result(long result)
{
    return result < 0 ? -errno : (int)result;
}

static inline int direct_open(int folder, const char *path, int flags, mode_t permissions)
{
    return direct_result(syscall(SYS_openat, folder, path, flags | O_CLOEXEC, permissions));
}

static inline int direct_stat(int folder, const char *path, struct stat *status, int flags)
{
    return direct_result(syscall(SYS_newfstatat, folder, path, status, flags));
}

static inline int direct_fstat(int fd, struct stat *status)
{
    return direct_result(syscall(SYS_fstat, fd, status));
}

static inline int direct_unlink(int folder, const char *path, int flags)
{
    return direct_result(syscall(SYS_unlinkat, folder, path, flags));
}

static inline int direct_link(int from_folder, const char *from, int to_folder, const char *to, int flags)
{
    return direct_result(syscall(SYS_linkat, from_folder, from, to_folder, to, flags));
}

static inline int direct_rename(int from_folder, const char *from, int to_folder, const char *to,
                                unsigned flags)
{
    return direct_result(syscall(SYS_renameat2, from_folder, from, to_folder, to, flags));
}
