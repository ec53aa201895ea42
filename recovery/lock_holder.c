#include "recovery/lock_holder.h"

#include "common/direct_calls.h"
#include "common/text.h"

#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

/* A line is "1: FLOCK  ADVISORY  WRITE PID MAJOR:MINOR:INODE 0 EOF". Those that wait have "->" in theirs. */
static long find_holder(const struct stat *file)
{
    FILE *locks = fopen("/proc/locks", "re");
    char line[256];
    char identity[64];
    long pid = 0;

    if (!locks)
        return 0;
    snprintf(identity, sizeof identity, " %02x:%02x:%ju ", major(file->st_dev), minor(file->st_dev),
             (uintmax_t)file->st_ino);
    while (pid == 0 && fgets(line, sizeof line, locks)) {
        const char *kind = strstr(line, " WRITE ");

        if (kind && strstr(line, ": FLOCK ") && strstr(line, identity))
            pid = strtol(kind + strlen(" WRITE "), NULL, 10);
    }
    fclose(locks);
    return pid;
}

static bool is_dying(long pid)
{
    static const char pending[] = "ShdPnd:";
    char line[256];
    bool found = false;

    snprintf(line, sizeof line, "/proc/%ld/status", pid);
    FILE *status = fopen(line, "re");
    if (!status)
        return false;
    while (!found && fgets(line, sizeof line, status))
        found =
            starts_with(line, "State:\tZ") ||
            (starts_with(line, pending) && strtoull(line + strlen(pending), NULL, 16) >> (SIGKILL - 1) & 1);
    fclose(status);
    return found;
}

bool lock_holder_is_dying(const char *path)
{
    struct stat file;
    const long pid = direct_stat(AT_FDCWD, path, &file, 0) == 0 ? find_holder(&file) : 0;

    return pid > 0 && is_dying(pid);
}
