/* What the capture does for libunivistor-defer.so, which is preloaded before it where there are deferred
 * folders. */
#pragma once

#include "client/deferred.h"
#include "common/front.h"

struct _IO_FILE;

struct capture_partner {
    const struct settings *(*settings)(void);
    bool (*is_exempt)(void);

    /* The process's own client. -ERR_IN_USE in the child of a `vfork`, or in a signal handler that has
     * interrupted it. */
    int (*client)(struct client **client);

    /* Takes a draft that was opened with these flags. Returns its descriptor, or an error. */
    int (*install)(struct client *client, struct client_file *file, int flags);

    /* As in preload/capture/streams.h. */
    int (*stream_flags)(const char *mode);
    struct _IO_FILE *(*stream_for_new)(int fd, int flags);

    /* While it is set, this thread's opens are captured whatever UNIVISTOR_POSIX says. */
    void (*capture_all)(bool is_set);

    bool (*is_captured)(int fd);

    /* As `client_draft_call`, for a descriptor; DRAFT_LEAVE makes it real. Returns 0, -1 with errno set, or
     * PASSED. */
    long (*draft_call)(int fd, struct draft_terms terms, struct draft_status *status);
};

/* NULL if `wire_version` shows that the caller is of another release. */
EXPORTED const struct capture_partner *univistor_capture_partner(unsigned wire_version);
