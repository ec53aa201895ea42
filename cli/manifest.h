/* A manifest: a text file with one path on each line. */
#pragma once

#include "common/text_file.h"

#include <stdbool.h>

#define MANIFEST_MAX ((size_t)1 << 30)

/* The path that a line stands for, in PATH_MAX bytes. A line that names a file as it stands is that file, so
 * that the output of `find` always works. Any other loses its quotes, its comment and the empty cells that a
 * spreadsheet adds, and has "~/" expanded. Changes `line`. Gives "" for a row of empty cells.
 * Any failure is explained. */
int manifest_path(char *line, bool (*exists)(const char *path), char *path);
