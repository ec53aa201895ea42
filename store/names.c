#include "store/names.h"

#include "common/direct_calls.h"
#include "common/error.h"
#include "common/folders.h"
#include "common/settings.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

#define LOCK_TRIES 200

void run_file_path(char path[PATH_MAX], const char *folder, uint64_t run, int rank, const char *kind)
{
    snprintf(path, PATH_MAX, "%s/%016" PRIx64 ".%d.%s", folder, run, rank, kind);
}

bool run_file_parse(const char *name, const char *kind, uint64_t *run, int *rank)
{
    char again[PATH_MAX];
    char *end;

    *run = strtoull(name, &end, 16);
    *rank = *end == '.' ? (int)strtol(end + 1, NULL, 10) : -1;
    run_file_path(again, "", *run, *rank, kind);
    return *rank >= 0 && strcmp(again + 1, name) == 0;
}

void catalog_copy_path(char path[PATH_MAX], const char *folder, uint64_t run, int rank, int borrower)
{
    char kind[32];

    snprintf(kind, sizeof kind, "copy-%d", borrower);
    run_file_path(path, folder, run, rank, kind);
}

void names_path(char path[PATH_MAX], const char *folder, uint64_t run, int rank, unsigned tree)
{
    char kind[32];

    snprintf(kind, sizeof kind, "names-%u", tree);
    run_file_path(path, folder, run, rank, kind);
}

void names_remove(const char *folder, uint64_t run, int rank)
{
    char path[PATH_MAX];

    for (unsigned tree = 0; tree < MOST_DEFERRED; tree++) {
        names_path(path, folder, run, rank, tree);
        remove_flat_folder(path);
    }
}

int lock_at_once(int fd, int kind)
{
    return flock(fd, kind | LOCK_NB) == 0 ? 0 : errno == EWOULDBLOCK ? -ERR_IN_USE : -errno;
}

int lock_file(const char *path)
{
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        struct stat status;
        int fd = direct_open(AT_FDCWD, path, O_RDWR | O_CREAT | O_NOFOLLOW, 0600);

        if (fd < 0)
            return fd;
        int error = lock_at_once(fd, LOCK_EX);
        if (!error)
            error = direct_fstat(fd, &status);
        if (!error && status.st_nlink > 0)
            return fd;
        close(fd);
        if (error && error != -ERR_IN_USE)
            return error;
        usleep(1000000 / LOCK_TRIES);
    }
    return -ERR_IN_USE;
}

void place_path(char path[PATH_MAX], const char *folder, int local_index, const char *kind)
{
    snprintf(path, PATH_MAX, "%s/server%d.%s", folder, local_index, kind);
}

void place_give_up(const char *folder, int local_index, int lock)
{
    char path[PATH_MAX];

    place_path(path, folder, local_index, "socket");
    direct_unlink(AT_FDCWD, path, 0);
    place_path(path, folder, local_index, "lock");
    direct_unlink(AT_FDCWD, path, 0);
    close(lock);
    rmdir(folder);
}
