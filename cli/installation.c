#include "cli/installation.h"

#include "common/log.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* `folders` are relative to this program's own, or absolute, and end in NULL. */
static int find_installed(const char *name, const char *const *folders, char path[PATH_MAX])
{
    char own[PATH_MAX];

    if (!realpath("/proc/self/exe", own))
        return explain(-errno, "cannot find where this program is installed: %s.", strerror(errno));
    *strrchr(own, '/') = '\0';
    for (; *folders; folders++) {
        char candidate[2 * PATH_MAX];
        char folder[PATH_MAX];

        snprintf(candidate, sizeof candidate, "%s/%s", **folders == '/' ? "" : own, *folders);
        if (realpath(candidate, folder) && snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX &&
            access(path, R_OK) == 0)
            return 0;
    }
    return explain(-ENOENT, "%s is not installed with %s/univistor. Run scripts/setup or `make install`.",
                   name, own);
}

int find_server(char path[PATH_MAX])
{
    return find_installed("univistor-server", (const char *const[]){".", NULL}, path);
}

int find_preload(const struct settings *settings, char path[PATH_MAX])
{
    return find_installed(settings->builtin_driver ? "libunivistor-guard.so" : "libunivistor.so",
                          (const char *const[]){"../lib", "../lib64", LIBDIR, NULL}, path);
}

int find_defer_preload(char path[PATH_MAX])
{
    return find_installed("libunivistor-defer.so", (const char *const[]){"../lib", "../lib64", LIBDIR, NULL},
                          path);
}

bool program_exists(const char *name)
{
    for (const char *folders = getenv("PATH"); folders && *folders; folders += *folders == ':') {
        int length = (int)strcspn(folders, ":");
        char path[PATH_MAX];

        snprintf(path, sizeof path, "%.*s/%s", length, folders, name);
        if (access(path, X_OK) == 0)
            return true;
        folders += length;
    }
    return false;
}

void first_line_of(const char *command, char *line, size_t room)
{
    FILE *output = popen(command, "re");

    if (!output || !fgets(line, (int)room, output))
        *line = '\0';
    line[strcspn(line, "\n")] = '\0';
    if (output)
        pclose(output);
}
