#include "cli/manifest.h"

#include "common/log.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *without_empty_cells(char *line)
{
    static const char separators[] = ",;\t ";
    size_t length = strlen(line);

    while (length > 0 && strchr(separators, line[length - 1]))
        line[--length] = '\0';
    return line + strspn(line, separators);
}

int manifest_path(char *line, bool (*exists)(const char *path), char *path)
{
    const char *home = "";
    const char *name = line;

    if (!exists(line)) {
        name = without_empty_cells(line);
        if (!exists(name))
            name = text_unquote(line + (name - line));
        if (!name)
            return explain(-EINVAL,
                           "a quote is never closed, or something follows it. Give one path on each line.");
        if (strncmp(name, "~/", 2) == 0 && getenv("HOME")) {
            home = getenv("HOME");
            name++;
        }
    }
    if (snprintf(path, PATH_MAX, "%s%s", home, name) >= PATH_MAX)
        return explain(-ENAMETOOLONG, "the path is longer than %d bytes.", PATH_MAX - 1);
    if (!path[0] || exists(path))
        return 0;
    return explain(-ENOENT, "there is no such file.%s",
                   strpbrk(path, ",;\t ") ? " Give one path on each line, and no other column." : "");
}
