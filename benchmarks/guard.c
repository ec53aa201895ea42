/* Times calls that the guard stands in for, on files that are not its business. Run it with and without the
 * guard, in an empty folder; the argument is the label of the column. */
#include "common/clock.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATH "a/few/levels/down"
#define BATCHES 25

static int folder;

static void require(int holds, const char *what)
{
    if (!holds) {
        perror(what);
        exit(EXIT_FAILURE);
    }
}

static void open_file(void)
{
    require(close(open(PATH, O_RDONLY)) == 0, "open");
}

static void open_to_write(void)
{
    require(close(open(PATH, O_WRONLY)) == 0, "open");
}

static void open_to_truncate(void)
{
    require(close(open(PATH, O_WRONLY | O_TRUNC)) == 0, "open");
}

static void stat_file(void)
{
    struct stat status;
    require(stat(PATH, &status) == 0, "stat");
}

static void stat_in_folder(void)
{
    struct stat status;
    require(fstatat(folder, "down", &status, AT_SYMLINK_NOFOLLOW) == 0, "fstatat");
}

static void stat_missing(void)
{
    struct stat status;
    require(stat("a/few/levels/up", &status) != 0, "stat");
}

static void create_and_unlink(void)
{
    int fd = open("brief", O_WRONLY | O_CREAT, 0600);
    require(write(fd, "x", 1) == 1 && close(fd) == 0 && unlink("brief") == 0, "unlink");
}

static void start_process(void)
{
    char *words[] = {"/bin/true", NULL};
    pid_t child = 0;
    require(posix_spawn(&child, words[0], NULL, NULL, words, environ) == 0 &&
                waitpid(child, NULL, 0) == child,
            "spawn");
}

/* The best batch: other load on the machine only ever adds time. */
static void measure(const char *row, const char *column, void (*call)(void), int calls)
{
    double best = 1e30;

    for (int batch = 0; batch < BATCHES; batch++) {
        double start = seconds_now();
        for (int i = 0; i < calls; i++)
            call();
        double each = (seconds_now() - start) * 1e6 / calls;
        best = each < best ? each : best;
    }
    printf("result\t%s\t%s\t%.3f\tµs\n", row, column, best);
}

int main(int argc, char **argv)
{
    const char *column = argc > 1 ? argv[1] : "this run";

    mkdir("a", 0700);
    mkdir("a/few", 0700);
    mkdir("a/few/levels", 0700);
    require(close(creat(PATH, 0600)) == 0, PATH);
    folder = open("a/few/levels", O_RDONLY | O_DIRECTORY);

    measure("open to read, and close", column, open_file, 500);
    measure("open to write, and close", column, open_to_write, 500);
    measure("open to truncate, and close", column, open_to_truncate, 500);
    measure("stat", column, stat_file, 500);
    measure("stat in an open folder", column, stat_in_folder, 500);
    measure("stat of a missing file", column, stat_missing, 500);
    measure("create, write and unlink", column, create_and_unlink, 20);
    measure("start a process", column, start_process, 4);
    return 0;
}
