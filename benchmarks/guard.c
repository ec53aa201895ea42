/* Times calls that the guard stands in for, on files that are not its business, in turns with libc's own. Run
 * it under the guard, in an empty folder. */
#include "common/clock.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <limits.h>
#include <math.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATH "a/few/levels/down"
#define BATCHES 25

struct calls {
    __typeof__(open) *open;
    __typeof__(stat) *stat;
    __typeof__(fstatat) *fstatat;
    __typeof__(unlink) *unlink;
    __typeof__(read) *read;
    __typeof__(write) *write;
    char **environment;
};

static struct calls plain, guarded;
static int folder;
static int zeros;

static void require(int holds, const char *what)
{
    if (!holds) {
        perror(what);
        exit(EXIT_FAILURE);
    }
}

static void open_file(const struct calls *calls)
{
    require(close(calls->open(PATH, O_RDONLY)) == 0, "open");
}

static void open_to_write(const struct calls *calls)
{
    require(close(calls->open(PATH, O_WRONLY)) == 0, "open");
}

static void open_to_truncate(const struct calls *calls)
{
    require(close(calls->open(PATH, O_WRONLY | O_TRUNC)) == 0, "open");
}

static void stat_file(const struct calls *calls)
{
    struct stat status;
    require(calls->stat(PATH, &status) == 0, "stat");
}

static void stat_in_folder(const struct calls *calls)
{
    struct stat status;
    require(calls->fstatat(folder, "down", &status, AT_SYMLINK_NOFOLLOW) == 0, "fstatat");
}

static void stat_missing(const struct calls *calls)
{
    struct stat status;
    require(calls->stat("a/few/levels/up", &status) != 0, "stat");
}

static void create_and_unlink(const struct calls *calls)
{
    int fd = calls->open("brief", O_WRONLY | O_CREAT, 0600);
    require(write(fd, "x", 1) == 1 && close(fd) == 0 && calls->unlink("brief") == 0, "unlink");
}

static void read_other(const struct calls *calls)
{
    require(calls->read(zeros, &(char){0}, 1) == 1, "read");
}

static void write_other(const struct calls *calls)
{
    require(calls->write(zeros, "", 1) == 1, "write");
}

static void start_process(const struct calls *calls)
{
    char *words[] = {"/bin/true", NULL};
    pid_t child = 0;
    require(posix_spawn(&child, words[0], NULL, NULL, words, calls->environment) == 0 &&
                waitpid(child, NULL, 0) == child,
            "spawn");
}

static double microseconds_each(void (*work)(const struct calls *), const struct calls *calls, int count)
{
    double start = seconds_now();

    for (int i = 0; i < count; i++)
        work(calls);
    return (seconds_now() - start) * 1e6 / count;
}

/* The best batch of each: other load on the machine only ever adds time. */
static void measure(const char *row, void (*work)(const struct calls *), int count)
{
    double without = INFINITY;
    double with = INFINITY;

    for (int batch = 0; batch < BATCHES; batch++) {
        without = fmin(without, microseconds_each(work, &plain, count));
        with = fmin(with, microseconds_each(work, &guarded, count));
    }
    printf("result\t%s\twithout the guard\t%.4f\tµs\n", row, without);
    printf("result\t%s\tthe guard adds\t%.4f\tµs\n", row, with - without);
}

static void find_calls(void)
{
    static char preload[PATH_MAX];
    static char *with[] = {preload, NULL};
    void *libc = dlopen(LIBC_SO, RTLD_LAZY);

    require(libc && getenv("LD_PRELOAD"), "run this under the guard");
    snprintf(preload, sizeof preload, "LD_PRELOAD=%s", getenv("LD_PRELOAD"));
    guarded = (struct calls){open, stat, fstatat, unlink, read, write, with};
    plain = (struct calls){dlsym(libc, "open"),
                           dlsym(libc, "stat"),
                           dlsym(libc, "fstatat"),
                           dlsym(libc, "unlink"),
                           dlsym(libc, "read"),
                           dlsym(libc, "write"),
                           with + 1};
    require(plain.stat && plain.stat != guarded.stat, "this needs the guard, and glibc 2.33");
}

int main(void)
{
    find_calls();

    mkdir("a", 0700);
    mkdir("a/few", 0700);
    mkdir("a/few/levels", 0700);
    require(close(creat(PATH, 0600)) == 0, PATH);
    folder = open("a/few/levels", O_RDONLY | O_DIRECTORY);

    zeros = open("/dev/zero", O_RDWR);
    require(zeros >= 0 && open("captured", O_RDWR | O_CREAT, 0600) >= 0, "open");

    measure("read of one byte", read_other, 20000);
    measure("write of one byte", write_other, 20000);
    measure("open to read, and close", open_file, 500);
    measure("open to write, and close", open_to_write, 500);
    measure("open to truncate, and close", open_to_truncate, 500);
    measure("stat", stat_file, 500);
    measure("stat in an open folder", stat_in_folder, 500);
    measure("stat of a missing file", stat_missing, 500);
    measure("create, write and unlink", create_and_unlink, 20);
    measure("start a process", start_process, 4);
    return 0;
}
