/* in_handler PATH SIZE: in a signal handler, makes the calls that POSIX allows there on a file that is
 * behind. It fails if one of them allocates, since a handler may have interrupted the allocator. The file
 * ends up deleted.
 *
 * in_handler PATH SIZE waiting: the handler's `stat` interrupts an `open` that waits for the flush. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition "\n"))

static volatile sig_atomic_t is_handling;
static volatile sig_atomic_t has_handled;
static const char *path;
static off_t size;

static void fail(const char *words)
{
    _exit(write(STDERR_FILENO, words, strlen(words)) < 0 ? 2 : 1);
}

#ifndef __SANITIZE_ADDRESS__
#define ALLOCATOR(name, parameters, arguments)                                                               \
    void *__libc_##name parameters;                                                                          \
    __attribute__((visibility("default"))) void *name parameters                                             \
    {                                                                                                        \
        if (is_handling)                                                                                     \
            fail(#name " in a signal handler\n");                                                            \
        return __libc_##name arguments;                                                                      \
    }

ALLOCATOR(malloc, (size_t bytes), (bytes))
ALLOCATOR(calloc, (size_t count, size_t bytes), (count, bytes))
ALLOCATOR(realloc, (void *old, size_t bytes), (old, bytes))
#endif

static void look(int number)
{
    struct stat status;

    (void)number;
    CHECK(stat(path, &status) == 0 && status.st_size == size);
    has_handled = 1;
}

static void do_everything(int number)
{
    is_handling = 1;
    look(number);
    CHECK(utimensat(AT_FDCWD, path, NULL, 0) == 0);
    CHECK(rename(path, "renamed") == 0 && link("renamed", path) == 0);
    CHECK(mkdir("folder", 0700) == 0 && rename("folder", "other") == 0 && rmdir("other") == 0);
    const int fd = open(path, O_RDONLY);
    CHECK(lseek(fd, 0, SEEK_END) == size);
    CHECK(ftruncate(open(path, O_WRONLY), 1) == 0);
    CHECK(unlink(path) == 0 && unlink("renamed") == 0);
    is_handling = 0;
}

int main(int argc, char **argv)
{
    CHECK(argc >= 3);
    path = argv[1];
    size = strtol(argv[2], NULL, 10);
    signal(SIGALRM, argc > 3 ? look : do_everything);
    if (argc > 3) {
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 200000}, NULL);
        CHECK(open(path, O_RDONLY) >= 0);
    } else {
        raise(SIGALRM);
    }
    return !has_handled;
}
