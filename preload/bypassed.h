/* Tells the summary of `univistor run` of large files that this process writes past the cache. All keep
 * errno. */
#pragma once

/* A plain open has returned `fd`, or failed. */
void bypassed_watch(int fd, int flags);

/* Any descriptor is about to be closed. */
void bypassed_before_close(int fd);

/* Tells of the file now, if it is large and has changed. `call` is what demoted it, or empty. */
void bypassed_note(int fd, const char *call);
