/* Which opens are captured, and how. */
#pragma once

#include "client/client.h"

#include <stdbool.h>
#include <sys/types.h>

enum {
    NOT_CAPTURED = -2, /* The file is none of those that UNIVISTOR_POSIX names. */
    DECLINED = -3,     /* It is one of them, but this open cannot be served. */
};

/* Takes the arguments of `openat`. Returns a descriptor, -1 with errno set, or one of those two with errno as
 * it was. Unless the caller `can_be_served`, it gets one of the two. */
int capture_open(int folder, const char *path, int flags, mode_t permissions, bool can_be_served);

/* See preload/capture/partner.h for these two. */
void capture_all_opens(bool is_set);
int capture_draft(struct client *client, struct client_file *file, int flags);

/* Follows the plain open of a file that was DECLINED, so that no other process caches it meanwhile. Keeps
 * errno. */
void capture_note_declined(int fd);
