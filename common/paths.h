/* Absolute paths, and lists of them. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#define MOST_LINKS 40 /* The symbolic links that Linux follows in one path. */

/* Whether `path` is `top` or lies below it, as far as their text tells. */
static inline bool path_is_within(const char *path, const char *top)
{
    const size_t length = strlen(top);

    return length > 0 && strncmp(path, top, length) == 0 &&
           (length == 1 || path[length] == '\0' || path[length] == '/');
}

/* Whether a folder could have an entry of that name. */
static inline bool name_is_sound(const char *name)
{
    return *name && strlen(name) <= NAME_MAX && !strchr(name, '/') && strcmp(name, ".") != 0 &&
           strcmp(name, "..") != 0;
}

/* As `realpath`, but the end of the path need not exist. */
int path_resolve(const char *path, char resolved[PATH_MAX]);

/* Takes the next path off a list that has commas or colons between them. False at its end. */
bool path_list_next(const char **list, char path[PATH_MAX]);
