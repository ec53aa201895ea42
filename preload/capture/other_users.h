/* Who else has a file open, as far as /proc shows. */
#pragma once

#include <stdbool.h>

/* By a descriptor that is neither captured nor hidden, such as an inherited one. */
bool process_has_plain_descriptor(const char *path);

/* The process's parent, that one's parent, and so on. */
bool ancestor_has_descriptor(const char *path);
