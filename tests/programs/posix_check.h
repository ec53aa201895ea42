/* What the programs share that try POSIX calls on a captured file. Each is run as PROGRAM SCENARIO PATH. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))

static const char *path;

static inline void fail(const char *condition, int line)
{
    fprintf(stderr, "%s, line %d: not true: %s (%s)\n", program_invocation_short_name, line, condition,
            strerror(errno));
    _exit(1);
}

static inline int create(void)
{
    const int fd = open(path, O_RDWR | O_CREAT | O_TRUNC, 0666);

    REQUIRE(fd >= 0);
    return fd;
}

static inline void put(int fd, const char *text)
{
    REQUIRE(write(fd, text, strlen(text)) == (ssize_t)strlen(text));
}

static inline void expect(int fd, const char *text)
{
    char got[256] = "";

    REQUIRE(pread(fd, got, sizeof got - 1, 0) >= 0);
    if (strcmp(got, text) != 0)
        fail(got, __LINE__);
}

/* Asks the kernel, which a preloaded library cannot answer for. */
static inline bool is_captured(int fd)
{
    char name[64];
    unsigned flags = 0;

    snprintf(name, sizeof name, "/proc/self/fdinfo/%d", fd);
    FILE *info = fopen(name, "r");
    REQUIRE(info && fscanf(info, "pos: %*d flags: %o", &flags) == 1);
    fclose(info);
    return flags & O_PATH;
}

static inline int await_child(pid_t child)
{
    int status = -1;

    REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
    return status;
}

struct posix_scenario {
    const char *name;
    void (*run)(void);
};

/* clang-format off */
#define SCENARIO(name) {#name, name}
/* clang-format on */

/* The list ends with zeros. */
static inline int run_posix_scenario(int argc, char **argv, const struct posix_scenario *scenario)
{
    for (; argc == 3 && scenario->name; scenario++) {
        if (strcmp(argv[1], scenario->name) == 0) {
            path = argv[2];
            scenario->run();
            return 0;
        }
    }
    return 2;
}
