/* The settings file: lines of `name = value`. See docs/settings.md. */
#pragma once

#include "common/settings.h"
#include "common/text_file.h"

#define SITE_SETTINGS_FILE "/etc/univistor.conf"

/* Applies each line. An error is explained with `path` and the line's number. */
int settings_file_apply(struct settings *settings, struct text_file *file, const char *path, bool warn);

/* Applies the site's file, then the user's. */
int settings_files_load(struct settings *settings, bool warn);
