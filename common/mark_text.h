/* The text of a mark, which attributes, sidecars and folders' marks have in common. common/mark.h has its
 * format, and `mark_parse`. */
#pragma once

#include "common/mark.h"

/* Writes at most MARK_TEXT_MAX bytes, and returns the length. */
int mark_format(const struct mark *mark, char *text);

/* Reads the symbolic link or the file at `path`. Returns the length, or -errno. */
int mark_load_text(const char *path, char *text, size_t room);
