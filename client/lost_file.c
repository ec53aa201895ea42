#include "client/lost_file.h"

#include "common/abandoned.h"
#include "common/direct_calls.h"
#include "common/file_key.h"
#include "common/log.h"
#include "common/mark.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

bool lost_file_move_aside(int fd, const char *state_dir)
{
    char path[PATH_MAX];
    char aside[PATH_MAX + 64];
    struct stat status;
    struct mark mark;

    if (mark_read(fd, &mark) != 0 || !run_is_abandoned(state_dir, mark.run) ||
        file_current_path(fd, path) != 0 || direct_fstat(fd, &status) != 0)
        return false;
    snprintf(aside, sizeof aside, "%s.univistor-%" PRIx64 "-%" PRIx64 ".lost", path, mark.run, mark.file);
    if (status.st_size == 0 ? direct_unlink(AT_FDCWD, path, 0)
                            : direct_rename(AT_FDCWD, path, AT_FDCWD, aside, 0))
        return false;
    mark_remove_sidecar(fd, path);
    if (status.st_size > 0) {
        mark_set(fd, &mark, NULL); /* This makes a new sidecar. A mark in an attribute has stayed on. */
        log_warning("%s had lost bytes, and is created anew. What was left of it is in %s.", path, aside);
    }
    return true;
}
