/* Text files as people save them: any line ending, a byte-order mark, UTF-16, comments, blank lines, quotes.
 * The settings file and manifests are both read through this. */
#pragma once

#include <stddef.h>

struct text_file {
    char *text; /* UTF-8; owned. */
    char *next;
    int line; /* Of the last line returned, from 1. */
};

/* Reads the whole file, by raw system calls. -EILSEQ if it is not text, -EFBIG if it is longer than `limit`,
 * or the errors of open(2) and read(2). None is explained. */
int text_file_open(const char *path, size_t limit, struct text_file *file);

/* The same from bytes in memory, which it copies. */
int text_file_decode(const void *bytes, size_t length, struct text_file *file);

/* The next line that is neither blank nor a comment, trimmed; NULL at the end. The caller may change it. */
char *text_file_next(struct text_file *file);

void text_file_close(struct text_file *file);

/* Cuts white space, no-break spaces included, from both ends, in place. */
char *text_trim(char *text);

/* Makes a value of the rest of a line, in place: without its quotes, straight or curly, and without a
 * comment, which starts at a '#' after a space. NULL if a quote is never closed. */
char *text_unquote(char *text);
