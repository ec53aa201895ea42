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
#define FOLDER_MARK ".univistor-behind"
#define INSTANCE_NAME_MAX 64
#define MARK_TEXT_MAX 256

/* These numbers are stored, so never change them. */
enum mark_state {
    MARK_BEHIND,
    MARK_INTACT,   /* Behind, and the disk still has the file as it was before it was marked. */
    MARK_UNCLOSED, /* The disk has all that was written, but the writer was killed. */
};

struct mark {
    uint64_t run;  /* Random, drawn each time an instance's servers start. */
    uint64_t file; /* The file's id in that run. */
    char instance[INSTANCE_NAME_MAX];
    uint64_t inode; /* Tells the file from a copy that took its attributes along; 0 if it is not known. */
    enum mark_state state;
};

/* A mark that no instance will ever take off is a flaw. The file can be used, but does not pass for whole. */
enum flaw {
    FLAW_NONE,
    FLAW_UNCLOSED,
    FLAW_COPIED, /* It is a copy of a file that was not whole. */
};

/* 0, -ENODATA for a file without a mark or with a flaw, -ERR_LATER_FORMAT for a mark of a later release, or
 * another -errno. */
int mark_read(int fd, struct mark *mark);

/* The same. `flaw` gets FLAW_NONE unless the result is -ENODATA. */
int mark_read_with_flaw(int fd, struct mark *mark, enum flaw *flaw);

/* Marks the file, or gives -EEXIST if it has a mark already. The new mark replaces a flaw. `flaw`, unless it
 * is NULL, gets the flaw that was replaced, or zeros. */
int mark_set(int fd, const struct mark *mark, struct mark *flaw);

/* Gives the file's mark another state. Succeeds if it has none. */
int mark_change(int fd, const struct mark *mark);

/* Takes the mark or the flaw off, and succeeds if there is neither. `path` is where the file was when it was
 * marked, for its sidecar. */
int mark_remove(int fd, const char *path);

/* The same, but leaves an attribute as it is. */
int mark_remove_sidecar(int fd, const char *path);

/* Explains that `path` is held by the instance in `mark` and what to do. Returns -EBUSY.
 * `state_dir` tells whether its run is abandoned, and may be NULL. */
int mark_refuse(const char *path, const struct mark *mark, const char *state_dir);
/* The same for a mark of a later release. */
int mark_refuse_later(const char *path);

/* As `mark_read`, but a mark that is not of `run` is refused in one of those ways. */
int mark_check(int fd, const char *path, uint64_t run, const char *state_dir);

/* The attribute's value: "2 RUN FILE INODE STATE INSTANCE", with the version first and the numbers in
 * hexadecimal. Version 1 has no inode and no state. A sidecar has a line before it, "INODE BIRTH", so that
 * one left behind does not mark the name's next file. -ERR_LATER_FORMAT for any other text. */
int mark_parse(const char *text, size_t length, struct mark *mark);

/* Where the sidecar of `path` would be, in PATH_MAX bytes. */
int mark_sidecar_path(const char *path, char *sidecar);

bool mark_is_sidecar_name(const char *name);

/* A deferred folder's mark says that the disk lacks some of what is below it. It is the symbolic link
 * FOLDER_MARK in that folder, with the same text. The results are as for a file. */
int folder_mark_read(const char *folder, struct mark *mark);
int folder_mark_set(const char *folder, const struct mark *mark);
int folder_mark_remove(const char *folder);

/* Takes off the flaw that says that the file was never closed, if it has that. */
void mark_forgive_unclosed(int fd);
