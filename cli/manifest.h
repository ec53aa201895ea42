/* A manifest is the list that `put --manifest` reads: a text file with one path on each line. */
#pragma once

#include "common/text_file.h"

#include <stdbool.h>

#define MANIFEST_MAX ((size_t)1 << 30)

/* Points `path` to the part of `line` that is its path, or to NULL for a blank line or a comment. Changes
 * `line`. Any failure is explained.
 *
 * A line that names a file as it stands is always that file, so the output of `find` needs no quoting. Only
 * when there is no such file do quotes around the path, and a comment after it, count as syntax. */
int manifest_path(char *line, bool (*exists)(const char *path), const char **path);
