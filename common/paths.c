#include "common/paths.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

static int append_parts(char resolved[PATH_MAX], const char *rest)
{
    size_t length = strcmp(resolved, "/") == 0 ? 0 : strlen(resolved);

    for (size_t part; *(rest += strspn(rest, "/")); rest += part) {
        part = strcspn(rest, "/");
        if (part == 2 && strncmp(rest, "..", 2) == 0)
            return -ENOENT;
        if (part > 1 || *rest != '.')
            length += (size_t)snprintf(resolved + length, PATH_MAX - length, "/%.*s", (int)part, rest);
        if (length >= PATH_MAX)
            return -ENAMETOOLONG;
    }
    return 0;
}

int path_resolve(const char *path, char resolved[PATH_MAX])
{
    char existing[PATH_MAX];

    if (snprintf(existing, sizeof existing, "%s%s", *path == '/' ? "" : "./", path) >= PATH_MAX)
        return -ENAMETOOLONG;
    const size_t added = *path == '/' ? 0 : 2;
    size_t length = strlen(existing);
    while (!realpath(length > 0 ? existing : "/", resolved)) {
        const char *slash = strrchr(existing, '/');

        if (errno != ENOENT || !slash)
            return -errno;
        existing[length = (size_t)(slash - existing)] = '\0';
    }
    return append_parts(resolved, path + (length > added ? length - added : 0));
}

bool path_list_next(const char **list, char path[PATH_MAX])
{
    const char *start = *list + strspn(*list, ",:");
    const size_t length = strcspn(start, ",:");

    snprintf(path, PATH_MAX, "%.*s", (int)length, start);
    *list = start + length;
    return length > 0;
}
