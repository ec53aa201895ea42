/* The other installed files, found relative to this program so that the tree can be moved. */
#pragma once

#include "common/settings.h"

#include <limits.h>
#include <stddef.h>

int find_server(char path[PATH_MAX]);

/* The library that an application preloads. */
int find_preload(const struct settings *settings, char path[PATH_MAX]);
int find_defer_preload(char path[PATH_MAX]);

/* Whether PATH has a program of that name. */
bool program_exists(const char *name);

/* The first line that a shell command prints, or "" if it prints none. */
void first_line_of(const char *command, char *line, size_t room);
