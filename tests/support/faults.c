/* The seam through which tests make calls fail. Preloaded, it counts the system calls and allocations that
 * UniviStor's own code makes in the program TEST_FAULT_PROGRAM, and fails
 *   - the one numbered TEST_FAULT_AT, or
 *   - each TEST_FAULT_CALL on a file whose path contains TEST_FAULT_PATH, while the file TEST_FAULT_WHILE
 *     exists. `pwritev` counts as `pwrite`.
 * The errno is the number that follows TEST_FAULT_PATH in the path, else TEST_FAULT_ERRNO, else one that
 * suits the call. It appends the name of each failed call to the file TEST_FAULT_LOG. */
#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Each call here takes integers and pointers only, so one prototype forwards them all. */
#define PARAMETERS intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e, intptr_t f, intptr_t g
typedef intptr_t function(PARAMETERS);

static bool armed;
static _Thread_local bool inside;

__attribute__((constructor)) static void arm(void)
{
    const char *program = getenv("TEST_FAULT_PROGRAM");

    armed = program && strcmp(program, program_invocation_short_name) == 0;
}

static long number_in(const char *variable)
{
    const char *text = getenv(variable);

    return text ? strtol(text, NULL, 10) : 0;
}

static bool is_ours(void *caller)
{
    struct link_map *object = NULL;
    Dl_info place;

    if (!dladdr1(caller, &place, (void **)&object, RTLD_DL_LINKMAP))
        return false;
    return strstr(basename(*object->l_name ? object->l_name : program_invocation_name), "univistor");
}

/* Sets `error` if the path names one. */
static bool is_chosen(const char *name, intptr_t fd, int *error)
{
    static atomic_long calls;
    const char *call = getenv("TEST_FAULT_CALL");
    const char *part = getenv("TEST_FAULT_PATH");
    const char *flag = getenv("TEST_FAULT_WHILE");
    char link[32];
    char path[PATH_MAX] = "";

    if (!call || !part || !flag)
        return ++calls == number_in("TEST_FAULT_AT");
    snprintf(link, sizeof link, "/proc/self/fd/%d", (int)fd);
    if (strcmp(call, strcmp(name, "pwritev") == 0 ? "pwrite" : name) != 0 ||
        readlink(link, path, sizeof path - 1) <= 0)
        return false;
    const char *found = strstr(path, part);
    if (found && isdigit((unsigned char)found[strlen(part)]))
        *error = (int)strtol(found + strlen(part), NULL, 10);
    return found && access(flag, F_OK) == 0;
}

static bool fails(const char *name, intptr_t first, void *caller, int error)
{
    const int saved = errno;

    if (!armed || inside)
        return false;
    inside = true;
    error = number_in("TEST_FAULT_ERRNO") ? (int)number_in("TEST_FAULT_ERRNO") : error;
    bool chosen = is_ours(caller) && is_chosen(name, first, &error);
    const char *log = chosen ? getenv("TEST_FAULT_LOG") : NULL;
    int fd = log ? (int)syscall(SYS_openat, AT_FDCWD, log, O_WRONLY | O_CREAT | O_APPEND, 0600) : -1;
    if (fd >= 0) {
        dprintf(fd, "%s %ld\n", name, strcmp(name, "syscall") == 0 ? (long)first : 0);
        close(fd);
    }
    inside = false;
    errno = chosen ? error : saved;
    return chosen;
}

#define FAULTY(name, real, failure, error)                                                                   \
    __attribute__((visibility("default"))) function faulty_##name __asm__(#name);                            \
    intptr_t faulty_##name(PARAMETERS)                                                                       \
    {                                                                                                        \
        static function *_Atomic next;                                                                       \
        if (!next)                                                                                           \
            next = (real);                                                                                   \
        return fails(#name, a, __builtin_return_address(0), error) ? (failure) : next(a, b, c, d, e, f, g);  \
    }

/* dlsym itself allocates. */
#define ALLOCATOR(name)                                                                                      \
    function real_##name __asm__("__libc_" #name);                                                           \
    FAULTY(name, real_##name, 0, ENOMEM)
#define ALLOCATING(name) FAULTY(name, (function *)dlsym(RTLD_NEXT, #name), 0, ENOMEM)
#define CALL(name, error) FAULTY(name, (function *)dlsym(RTLD_NEXT, #name), -1, error)

#ifndef __SANITIZE_ADDRESS__ /* It has the allocator. */
ALLOCATOR(malloc)
ALLOCATOR(calloc)
ALLOCATOR(realloc)
#endif
ALLOCATING(aligned_alloc)
ALLOCATING(open_memstream)
ALLOCATING(opendir)
ALLOCATING(realpath)
ALLOCATING(reallocarray)
ALLOCATING(strdup)
CALL(accept4, ENOMEM)
CALL(bind, EIO)
CALL(connect, EIO)
CALL(fallocate, ENOSPC)
CALL(fcntl, EMFILE)
CALL(flock, ENOLCK)
CALL(fstatfs, EIO)
CALL(fstatvfs, EIO)
CALL(fsync, EIO)
CALL(ftruncate, EIO)
CALL(futimens, EPERM)
CALL(getsockopt, ENOMEM)
CALL(ioctl, EIO)
CALL(listen, EIO)
CALL(lseek, EIO)
CALL(madvise, ENOMEM)
CALL(memfd_create, EMFILE)
CALL(mkdir, ENOSPC)
CALL(mmap, ENOMEM)
CALL(pread, EIO)
CALL(pwrite, ENOSPC)
CALL(pwritev, ENOSPC)
CALL(readlink, EIO)
CALL(recvmsg, ENOMEM)
CALL(sendmsg, ENOMEM)
CALL(socket, EMFILE)
CALL(statvfs, EIO)
CALL(syscall, EIO)
