/* This replaces libc's `syscall`, through which libuv closes its files and libaio submits its requests. */
#include "preload/interpose.h"

#include "preload/capture/service.h"
#include "preload/machine.h"

#include <sys/syscall.h>
#include <unistd.h>

/* Bit n is set if argument n is a descriptor that the call uses. */
static unsigned descriptor_arguments(long number)
{
    switch (number) {
    /* clang-format off */
    case SYS_read: case SYS_readv: case SYS_pread64: case SYS_preadv: case SYS_preadv2:
    case SYS_write: case SYS_writev: case SYS_pwrite64: case SYS_pwritev: case SYS_pwritev2:
    case SYS_lseek: case SYS_fstat: case SYS_newfstatat: case SYS_statx: case SYS_ftruncate: case SYS_fallocate:
    case SYS_fsync: case SYS_fdatasync: case SYS_sync_file_range: case SYS_fadvise64: case SYS_readahead:
    case SYS_fchmod: case SYS_fchown: case SYS_utimensat: case SYS_fcntl: case SYS_flock: case SYS_ioctl: case SYS_dup:
        /* clang-format on */
        return 1 << 0;
    case SYS_sendfile:
        return 1 << 0 | 1 << 1;
    case SYS_splice:
    case SYS_copy_file_range:
        return 1 << 0 | 1 << 2;
    case SYS_mmap:
        return 1 << 4;
    default:
        return 0;
    }
}

/* System calls that close a descriptor have to change the table, so they go through our own functions.
 * Returns PASSED if the kernel is to get the call. */
static long prepare(long number, const long given[6])
{
    const unsigned which = descriptor_arguments(number);

    switch (number) {
    case SYS_close:
        return close((int)given[0]);
    case SYS_close_range:
        return close_range((unsigned)given[0], (unsigned)given[1], (int)given[2]);
#ifdef SYS_dup2
    case SYS_dup2:
        return dup2((int)given[0], (int)given[1]);
#endif
    case SYS_dup3:
        return dup3((int)given[0], (int)given[1], (int)given[2]);
    case SYS_io_submit:
    case SYS_clone:
    case SYS_execve:
        demote_for_child(true, "a system call");
        return PASSED;
    default:
        for (int i = 0; i < 6; i++) {
            if (which >> i & 1 && !demote((int)given[i], "a system call"))
                return -1;
        }
        return PASSED;
    }
}

EXPORTED long syscall(long number, ...)
{
    long given[6];
    va_list rest;

    va_start(rest, number);
    for (int i = 0; i < 6; i++)
        given[i] = va_arg(rest, long);
    va_end(rest);
    const long result = table_end() > 0 ? prepare(number, given) : PASSED;
    if (result != PASSED)
        return result;
    if (!next_slots_are_filled)
        return kernel_call(number, given[0], given[1], given[2], given[3], given[4], given[5]);
    return NEXT(syscall)(number, given[0], given[1], given[2], given[3], given[4], given[5]);
}
