/* Which files a command's arguments name. */
#pragma once

#include "cli/command.h"
#include "client/listing.h"
#include "common/paths.h"

#include <sys/stat.h>

/* Cached files: those that the paths name or hold, or with no paths all. */
struct selection {
    struct client *client;
    struct listing listing; /* Narrowed to the selected files. */
    int status;             /* EXIT_FAILURE if a path was complained of. */
};

/* Connects and lists. A path that is missing, or a file that is not cached, is complained of and skipped. */
int selection_open(const struct settings *settings, char **paths, int count, struct selection *selection);
void selection_close(struct selection *selection);

/* Files on disk, cached or not. `visit` returns an exit status. */
typedef int (*file_visitor)(const char *path, const struct stat *status, void *arg);

/* Visits `path` if it is a file, else the files below it in the order of their names, without following
 * symbolic links there. Goes on after a failure, and returns the worst exit status. */
int walk_files(const char *path, file_visitor visit, void *arg);

/* The same, and `visit_marked` gets each folder on the way that has a mark. */
int walk_files_and_marks(const char *path, file_visitor visit, file_visitor visit_marked, void *arg);

/* Prints "cannot VERB PATH: why", for a -errno. Returns EXIT_FAILURE. */
int fail_on(const char *verb, const char *path, int error);

/* Returns when this node has forgotten what it remembered of these paths before the call. That takes seconds
 * on FUSE. */
void await_fresh_names(char *const *paths);
