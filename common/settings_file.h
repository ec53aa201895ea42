/* The settings file: lines of `name = value`. See docs/settings.md. */
#pragma once

#include "common/settings.h"
#include "common/text_file.h"

#include <limits.h>

#define SITE_SETTINGS_FILE "/etc/univistor.conf"

/* The user's file: $UNIVISTOR_CONFIG, else univistor.conf in the XDG folder. Empty if there is no home.
 * Returns whether it was named by the variable, and so has to exist. */
bool settings_file_path(char path[PATH_MAX]);

/* Applies each line. An error is explained with `path` and the line's number. */
int settings_file_apply(struct settings *settings, struct text_file *file, const char *path, bool warn);

/* Applies the site's file, then the user's. */
int settings_files_load(struct settings *settings, bool warn);
