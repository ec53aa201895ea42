/* Only the kernel can serve these calls. Each first demotes the captured descriptors that it is given. */
#include "preload/interpose.h"

#include "common/direct_calls.h"
#include "preload/capture/description.h"
#include "preload/machine.h"

#include <aio.h>
#include <execinfo.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Some releases of glibc declare that `poll` only writes to its list. */
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#define DEMOTING(type, name, demoted, parameters, arguments)                                                 \
    EXPORTED type name parameters                                                                            \
    {                                                                                                        \
        const char *const call = #name;                                                                      \
        return (demoted) ? NEXT(name) arguments : -1;                                                        \
    }

static bool demote_polled(const struct pollfd *entries, nfds_t count, const char *call)
{
    for (nfds_t i = 0; table_end() > 0 && entries && i < count; i++) {
        if (!demote(entries[i].fd, call))
            return false;
    }
    return true;
}

static bool is_in(const fd_set *set, int fd)
{
    return set && set->fds_bits[fd / NFDBITS] >> fd % NFDBITS & 1;
}

static bool demote_selected(int count, const fd_set *read, const fd_set *write, const fd_set *other,
                            const char *call)
{
    for (int fd = 0; fd < count && fd < table_end(); fd++) {
        if (table_peek(fd) && (is_in(read, fd) || is_in(write, fd) || is_in(other, fd)) && !demote(fd, call))
            return false;
    }
    return true;
}

static bool demote_passed(const struct msghdr *message, const char *call)
{
    for (struct cmsghdr *part = table_end() > 0 && message ? CMSG_FIRSTHDR(message) : NULL; part;
         part = CMSG_NXTHDR((struct msghdr *)message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS ||
            part->cmsg_len > message->msg_controllen)
            continue;
        for (size_t i = 0; CMSG_LEN((i + 1) * sizeof(int)) <= part->cmsg_len; i++) {
            if (!demote(((const int *)CMSG_DATA(part))[i], call))
                return false;
        }
    }
    return true;
}

static bool demote_all_passed(const struct mmsghdr *messages, unsigned count, const char *call)
{
    for (unsigned i = 0; messages && i < count; i++) {
        if (!demote_passed(&messages[i].msg_hdr, call))
            return false;
    }
    return true;
}

int __poll_chk(struct pollfd *entries, nfds_t count, int timeout, size_t room);
int __vdprintf_chk(int fd, int level, const char *format, va_list rest);
int __dprintf_chk(int fd, int level, const char *format, ...);

/* clang-format off */
DEMOTING(ssize_t, splice, demote(from, call) && demote(to, call),
         (int from, off64_t *from_at, int to, off64_t *to_at, size_t length, unsigned flags),
         (from, from_at, to, to_at, length, flags))
DEMOTING(int, syncfs, demote(fd, call), (int fd), (fd))
DEMOTING(int, vdprintf, demote(fd, call), (int fd, const char *format, va_list rest), (fd, format, rest))
DEMOTING(int, __vdprintf_chk, demote(fd, call), (int fd, int level, const char *format, va_list rest),
         (fd, level, format, rest))
DEMOTING(ssize_t, sendmsg, demote_passed(message, call), (int to, const struct msghdr *message, int flags),
         (to, message, flags))
DEMOTING(int, sendmmsg, demote_all_passed(messages, count, call),
         (int to, struct mmsghdr *messages, unsigned count, int flags), (to, messages, count, flags))
DEMOTING(int, epoll_ctl, demote(fd, call), (int set, int action, int fd, struct epoll_event *event),
         (set, action, fd, event))
DEMOTING(int, poll, demote_polled(entries, count, call), (struct pollfd *entries, nfds_t count, int timeout),
         (entries, count, timeout))
DEMOTING(int, __poll_chk, demote_polled(entries, count, call),
         (struct pollfd *entries, nfds_t count, int timeout, size_t room), (entries, count, timeout, room))
DEMOTING(int, ppoll, demote_polled(entries, count, call),
         (struct pollfd *entries, nfds_t count, const struct timespec *timeout, const sigset_t *signals),
         (entries, count, timeout, signals))
DEMOTING(int, select, demote_selected(count, read, write, other, call),
         (int count, fd_set *read, fd_set *write, fd_set *other, struct timeval *timeout),
         (count, read, write, other, timeout))
DEMOTING(int, pselect, demote_selected(count, read, write, other, call),
         (int count, fd_set *read, fd_set *write, fd_set *other, const struct timespec *timeout,
          const sigset_t *signals), (count, read, write, other, timeout, signals))
/* clang-format on */

EXPORTED void backtrace_symbols_fd(void *const *frames, int count, int fd)
{
    demote(fd, __func__);
    NEXT(backtrace_symbols_fd)(frames, count, fd);
}

/* A write to the cache raises no event, and `tail -f` would wait for one. */
EXPORTED int inotify_add_watch(int queue, const char *path, uint32_t events)
{
    const int saved = errno;
    const int file = table_end() > 0 && events & IN_MODIFY ? direct_open(AT_FDCWD, path, O_PATH, 0) : -1;

    if (file >= 0) {
        demote_file(file, "inotify");
        NEXT(close)(file);
    }
    errno = saved;
    return NEXT(inotify_add_watch)(queue, path, events);
}

EXPORTED int dprintf(int fd, const char *format, ...)
{
    va_list rest;

    va_start(rest, format);
    const int result = demote(fd, __func__) ? NEXT(vdprintf)(fd, format, rest) : -1;
    va_end(rest);
    return result;
}

EXPORTED int __dprintf_chk(int fd, int level, const char *format, ...)
{
    va_list rest;

    va_start(rest, format);
    const int result = demote(fd, "dprintf") ? NEXT(__vdprintf_chk)(fd, level, format, rest) : -1;
    va_end(rest);
    return result;
}

#define DEFINE_MMAP(bits)                                                                                    \
    EXPORTED void *mmap##bits(void *address, size_t length, int protection, int flags, int fd,               \
                              off##bits##_t offset)                                                          \
    {                                                                                                        \
        if (!next_slots_are_filled) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */                          \
            return (void *)kernel_call(SYS_mmap, (long)address, (long)length, protection, flags, fd,         \
                                       offset);                                                              \
        if (!(flags & MAP_ANONYMOUS) && !demote(fd, "mmap"))                                                 \
            return MAP_FAILED;                                                                               \
        return NEXT(mmap##bits)(address, length, protection, flags, fd, offset);                             \
    }

DEFINE_MMAP()
DEFINE_MMAP(64)

/* Before glibc 2.34 these are in a library that the program may load later, and privately. */
#define NEXT_IN_RT(name)                                                                                     \
    (NEXT(name) ? NEXT(name) : (__typeof__(&(name)))dlsym(dlopen("librt.so.1", RTLD_NOW), #name))

#define DEFINE_AIO_CALLS(bits)                                                                               \
    EXPORTED int aio_read##bits(struct aiocb##bits *request)                                                 \
    {                                                                                                        \
        return demote(request->aio_fildes, "aio") ? NEXT_IN_RT(aio_read##bits)(request) : -1;                \
    }                                                                                                        \
    EXPORTED int aio_write##bits(struct aiocb##bits *request)                                                \
    {                                                                                                        \
        return demote(request->aio_fildes, "aio") ? NEXT_IN_RT(aio_write##bits)(request) : -1;               \
    }                                                                                                        \
    EXPORTED int aio_fsync##bits(int how, struct aiocb##bits *request)                                       \
    {                                                                                                        \
        return demote(request->aio_fildes, "aio") ? NEXT_IN_RT(aio_fsync##bits)(how, request) : -1;          \
    }                                                                                                        \
    EXPORTED int lio_listio##bits(int mode, struct aiocb##bits *const requests[], int count,                 \
                                  struct sigevent *event)                                                    \
    {                                                                                                        \
        for (int i = 0; i < count; i++) {                                                                    \
            if (requests[i] && !demote(requests[i]->aio_fildes, "aio"))                                      \
                return -1;                                                                                   \
        }                                                                                                    \
        return NEXT_IN_RT(lio_listio##bits)(mode, requests, count, event);                                   \
    }

DEFINE_AIO_CALLS()
DEFINE_AIO_CALLS(64)
