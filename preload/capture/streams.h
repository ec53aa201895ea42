/* libc's own streams read and write past anything that stands in for its functions. So a captured descriptor
 * gets a stream from `fopencookie`, which calls ours. */
#pragma once

#include <stdbool.h>

#define STREAM_OFFSET_UNKNOWN (-1) /* In a stream's `_offset`. */

struct _IO_FILE;

/* The flags of `open` that a mode of `fopen` stands for; -1 if it is none. */
int stream_flags(const char *mode);

/* Takes over a descriptor that `capture_open` has just returned for `fopen`. NULL, with errno set, if that
 * fails. */
struct _IO_FILE *stream_for_new(int fd, int flags);

/* Whether it is such a stream. */
bool stream_is_captured(const struct _IO_FILE *stream);

/* Demotes such a stream, and makes it one of libc's own, which can be reopened and can take wide characters.
 * Does nothing to any other. `call` is a literal. Keeps errno. */
void stream_demote(struct _IO_FILE *stream, const char *call);

void streams_flush_at_exit(void);
