/* Errors are negative numbers: -errno for what the system reports, and the codes below for UniviStor's own
 * outcomes. A file system may return any errno at all, so code that branches on one of our outcomes needs a
 * number that no system call can return. Linux's end at 4,095. */
#pragma once

#include <errno.h>

/* OWN_ERROR(name, the errno that an application sees instead, text) */
#define OWN_ERRORS                                                                                           \
    OWN_ERROR(CANCELLED, ECANCELED, "it was cancelled")                                                      \
    OWN_ERROR(CHANGED, ESTALE, "something else has changed it")                                              \
    OWN_ERROR(DAMAGED, EBADMSG, "a checksum is wrong")                                                       \
    OWN_ERROR(DEMOTED, EIO, "it is read and written past the cache")                                         \
    OWN_ERROR(DIVERTED, ESTALE, "its bytes went to a file beside it")                                        \
    OWN_ERROR(DROPPED, ESTALE, "the cache no longer has it")                                                 \
    OWN_ERROR(IN_USE, EBUSY, "another process has locked it")                                                \
    OWN_ERROR(LATER_FORMAT, EPROTO, "it was stored by a later release")                                      \
    OWN_ERROR(MADE_REAL, ESTALE, "it is on the disk by now")                                                 \
    OWN_ERROR(MARK_TAKEN, EAGAIN, "it has a mark already")                                                   \
    OWN_ERROR(NEEDS_DESCRIPTOR, EMFILE, "the server did not receive the file")                               \
    OWN_ERROR(NEEDS_REAL, EIO, "it has to be on the disk for that")                                          \
    OWN_ERROR(NO_COPY, ENOSPC, "the second node has no room for a copy")                                     \
    OWN_ERROR(NO_FOLDER, ENOENT, "its folder has vanished")                                                  \
    OWN_ERROR(NO_NAME, ENOENT, "it was deleted meanwhile")                                                   \
    OWN_ERROR(NO_PARTNER, ENOTSUP, "there is no second node")                                                \
    OWN_ERROR(NOT_CACHEABLE, ENOTSUP, "it cannot be cached")                                                 \
    OWN_ERROR(NOT_DUE, EAGAIN, "no flush is due")                                                            \
    OWN_ERROR(NOT_SHARED, EXDEV, "it is on a disk that other nodes do not see")                              \
    OWN_ERROR(OUTDATED, ESTALE, "its folder has changed meanwhile")                                          \
    OWN_ERROR(PROGRAM_FAILED, EIO, "a program that was run for it has failed")                               \
    OWN_ERROR(STALLED, ETIMEDOUT, "its file system has taken nothing for 10 s")                              \
    OWN_ERROR(TIER_FULL, ENOSPC, "the tier is full")                                                         \
    OWN_ERROR(WAS_SINGLE, ENOTSUP, "an earlier open wrote it without asking for two")                        \
    OWN_ERROR(WOULD_WAIT, EAGAIN, "it would have to wait for a disk")

/* A wait for a flush fails with ERR_STALLED after this long without progress. The text above names the number
 * too. */
#define STALL_SECONDS 10

/* Used as errnos are: `return -ERR_DAMAGED`. The numbers are sent, but never stored. */
enum own_error {
    OWN_ERRORS_AFTER = 4999,
#define OWN_ERROR(name, shown, text) ERR_##name,
    OWN_ERRORS
#undef OWN_ERROR
};

/* What `strerror` gives for an errno, for an error of either kind. */
const char *error_text(int error);

/* The positive errno that stands for an error of either kind in an application. */
int error_to_errno(int error);
