/* Text files, read as lines of UTF-8. The settings file, manifests and host files are all read through this.
 */
#pragma once

#include <stddef.h>

struct text_file {
    char *text; /* The whole file; owned. */
    char *next;
    int line; /* The number of the last line returned, from 1. */
};

/* Reads the whole file, so that a bad one is refused before any of its lines is acted on. It bypasses the
 * POSIX guard. Returns the errors of open(2) and read(2), or, with an explanation, -EILSEQ for a NUL byte and
 * -EFBIG for more than `limit` bytes. */
int text_file_open(const char *path, size_t limit, struct text_file *file);

/* The same from a descriptor, which stays open. */
int text_file_read(int fd, size_t limit, struct text_file *file);

/* The next line, without its LF or CRLF and without the file's byte-order mark; NULL at the end. The caller
 * may change it. */
char *text_file_next(struct text_file *file);

void text_file_close(struct text_file *file);

/* Cuts white space, no-break spaces included, from both ends, in place. */
char *text_trim(char *text);

/* Makes a value of the rest of a line, in place: without its quotes, straight or curly, and without a
 * comment, which starts at a '#' after a space. NULL if a quote is never closed. */
char *text_unquote(char *text);
