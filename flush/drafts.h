/* Makes drafts (store/draft.h) real, for the servers and for recovery alike. These calls block, and any
 * thread may make them.
 *
 * 1. Nothing that the disk has under a draft's name is replaced. The draft then goes beside it.
 * 2. Only a file that an earlier try may have begun, and that is a first part of the draft, is taken for
 * ours.
 * 3. The deferred folder keeps its mark until all of them are synced, so they need none of their own. */
#pragma once

#include "common/file_key.h"
#include "common/mark.h"
#include "store/draft.h"

#include <limits.h>

struct draft_job {
    char *path; /* Has PATH_MAX bytes of room. Comes out as the path that was written to. */
    struct draft_head head;
    const char *bytes;

    int error;
    bool is_beside;
    struct file_key key;
    int fd;
};

/* Writes all before it syncs any, so that the file system can commit them together. `owner` has the run and
 * the instance, for the flaw of a file that is not closed. */
void drafts_write(struct draft_job *jobs, size_t count, const struct mark *owner);

/* Only creates the file, which has no bytes and on Lustre no layout. If the name is taken, it fails and makes
 * no file beside it. */
int draft_make_empty(const char *path, const struct draft_head *head, uint64_t *inode);

struct folder_job {
    char path[PATH_MAX]; /* It comes out as the path of the folder that was made or found. */
    uint64_t run;
    uint64_t id;
    uint64_t inode; /* The new folder's inode, or 0 if the folder existed already. */
    uint32_t permissions;
    uint32_t group;
    bool is_beside;
};

/* Makes the folder, or accepts one that exists. If something else has the name, the folder goes beside it. */
int draft_folder_make(struct folder_job *job);
