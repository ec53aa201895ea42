/* Who else has a file open, as far as /proc shows. */
#pragma once

#include <stdbool.h>

/* Whether this process has it open by a descriptor that is neither captured nor hidden, such as an inherited
 * one. */
bool process_has_plain_descriptor(const char *path);

/* Whether the process's parent has it open, or that one's parent, and so on. */
bool ancestor_has_descriptor(const char *path);
