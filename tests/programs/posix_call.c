/* Makes one call, by the very symbol that the guard must catch, and prints what it saw:
 *
 *     posix_call open64 FILE          the file's bytes
 *     posix_call __xstat FILE         its size
 *     posix_call truncate FILE SIZE
 *     posix_call renameat FROM TO
 *
 * The *at forms get a descriptor of the current folder, and run from another. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __x86_64__
#define STAT_VERSION 1
#else
#define STAT_VERSION 0
#endif

#define CALL(type, parameters) ((type(*) parameters)symbol)

static const char *name;
static void *symbol;

static bool has(const char *part)
{
    return strstr(name, part) != NULL;
}

static int print_stream(FILE *in)
{
    if (!in)
        return -1;
    for (int c; (c = getc_unlocked(in)) != EOF;)
        putchar_unlocked(c);
    return fclose(in);
}

static int print_descriptor(int fd)
{
    return fd < 0 ? -1 : print_stream(fdopen(fd, "r"));
}

static int print_bytes(int folder, const char *path)
{
    if (has("freopen"))
        return print_stream(CALL(FILE *, (const char *, const char *, FILE *))(path, "r", stdin));
    if (has("fopen"))
        return print_stream(CALL(FILE *, (const char *, const char *))(path, "rb+"));
    if (has("openat"))
        return print_descriptor(CALL(int, (int, const char *, int, ...))(folder, path, O_RDONLY));
    return print_descriptor(CALL(int, (const char *, int, ...))(path, O_RDONLY));
}

static int print_size(int folder, const char *path)
{
    struct stat status = {0};
    struct statx extended = {0};
    int result;

    if (has("statx"))
        result =
            CALL(int, (int, const char *, int, unsigned, void *))(folder, path, 0, STATX_SIZE, &extended);
    else if (has("xstatat"))
        result = CALL(int, (int, int, const char *, void *, int))(STAT_VERSION, folder, path, &status, 0);
    else if (has("xstat"))
        result = CALL(int, (int, const char *, void *))(STAT_VERSION, path, &status);
    else if (has("statat"))
        result = CALL(int, (int, const char *, void *, int))(folder, path, &status, 0);
    else
        result = CALL(int, (const char *, void *))(path, &status);
    printf("%lld\n", (long long)status.st_size + (long long)extended.stx_size);
    return result;
}

/* The descriptor is opened past the guard, as one from before the file was cached would have been. */
static int open_unguarded(const char *path)
{
    int (*plain_open)(const char *, int, ...) = dlsym(dlopen("libc.so.6", RTLD_LAZY), "open");

    return plain_open(path, O_WRONLY);
}

/* Pairs of `timeval` and of `timespec` look the same when they are whole seconds. */
static int set_times(int folder, const char *path, time_t seconds)
{
    const time_t pair[2] = {seconds, seconds};
    const struct timespec times[2] = {{.tv_sec = seconds}, {.tv_sec = seconds}};

    if (has("utimensat") || has("futimesat"))
        return CALL(int, (int, const char *, const void *, int))(folder, path, times, 0);
    if (has("futime"))
        return CALL(int, (int, const void *))(open_unguarded(path), times);
    return CALL(int, (const char *, const void *))(path, has("utimes") ? (const void *)times : pair);
}

static int call(int folder, const char *path, const char *other)
{
    if (has("open"))
        return print_bytes(folder, path);
    if (has("stat"))
        return print_size(folder, path);
    if (has("creat")) {
        int fd = CALL(int, (const char *, mode_t))(path, 0600);
        return fd < 0 || write(fd, other, strlen(other)) < 0 ? -1 : 0;
    }
    if (has("ftruncate"))
        return CALL(int, (int, off_t))(open_unguarded(path), strtol(other, NULL, 10));
    if (has("utime"))
        return set_times(folder, path, strtol(other, NULL, 10));
    if (has("truncate"))
        return CALL(int, (const char *, off_t))(path, strtol(other, NULL, 10));
    if (has("unlinkat"))
        return unlinkat(folder, path, 0);
    if (has("renameat2"))
        return renameat2(folder, path, folder, other, RENAME_EXCHANGE);
    if (has("renameat"))
        return renameat(folder, path, folder, other);
    if (has("rename"))
        return rename(path, other);
    return CALL(int, (const char *))(path);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    name = argv[1];
    symbol = dlsym(RTLD_DEFAULT, name);
    int folder = open(".", O_RDONLY | O_DIRECTORY);
    bool takes_folder =
        has("openat") || has("statat") || has("statx") || has("linkat") || has("nameat") || has("sat");
    if (!symbol || (takes_folder && chdir("/") != 0))
        return 2;

    errno = 0;
    if (call(folder, argv[2], argc > 3 ? argv[3] : "") == 0)
        return 0;
    perror(name);
    return 1;
}
