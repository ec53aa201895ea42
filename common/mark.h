/* The mark says that a file on disk is behind the cache, and who has the rest. It is the extended attribute
 * MARK_ATTRIBUTE, or where there are none a sidecar ".NAME.univistor". See docs/formats.md.
 *
 * `fd` is the file, open in any way. These make raw system calls, so the guard can use them. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MARK_ATTRIBUTE "user.univistor"
#define INSTANCE_NAME_MAX 64
#define MARK_TEXT_MAX 256

struct mark {
    uint64_t run;  /* Random, drawn each time an instance's servers start. */
    uint64_t file; /* The file's id in that run. */
    char instance[INSTANCE_NAME_MAX];
};

/* 0, -ENODATA for a file without a mark, -ERR_LATER_FORMAT for a mark of a later release, or another -errno.
 */
int mark_read(int fd, struct mark *mark);

/* -EEXIST if the file has a mark already. */
int mark_set(int fd, const struct mark *mark);

/* Succeeds if there is none. `path` is where the file was when it was marked, for its sidecar. */
int mark_remove(int fd, const char *path);

/* Explains that `path` is held by the instance in `mark` and what to do. Returns -EBUSY. */
int mark_refuse(const char *path, const struct mark *mark);
/* The same for a mark of a later release. */
int mark_refuse_later(const char *path);

/* As `mark_read`, but a mark that is not of `run` is refused in one of those ways. */
int mark_check(int fd, const char *path, uint64_t run);

/* The attribute's value: "1 RUN FILE INSTANCE", with the version first and the numbers in hexadecimal. A
 * sidecar has a line before it, "INODE BIRTH", so that one left behind does not mark the name's next file.
 * -ERR_LATER_FORMAT for any other text. */
int mark_parse(const char *text, size_t length, struct mark *mark);

/* Where the sidecar of `path` would be, in PATH_MAX bytes. */
int mark_sidecar_path(const char *path, char *sidecar);

bool mark_is_sidecar_name(const char *name);
