/* Turns a path as a program gives it into the one that the servers take: absolute, and without dots. */
#pragma once

#include <limits.h>
#include <stdbool.h>

struct route {
    int folder; /* These two are the program's. */
    const char *given;
    bool is_inside;    /* It leads into a deferred folder, or through one. */
    bool needs_links;  /* A `..` follows what may be a symbolic link, or nothing. */
    bool is_detour;    /* The kernel might not follow the given path, so the real call gets this one. */
    bool wants_folder; /* It ends in a slash or a dot. */
    bool ends_in_dot;
    bool is_link; /* Its last part may be a link to a deferred folder, which has been followed. */
    char path[PATH_MAX];
};

/* Finds the route from the text alone. False if that is no path, which is for the real call to report. */
bool route_find(struct route *route, int folder, const char *given);

/* Finds the route again, and this time follows symbolic links on the disk; with `follows`, the last one too.
 * An error is the one that the program's call is to return. */
int route_resolve(struct route *route, bool follows);

/* The path for the real call. */
const char *route_for_disk(struct route *route);
