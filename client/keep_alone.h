/* A program may outlive its servers, and go on to delete the last checkpoint that has reached the disk. */
#pragma once

#include "common/settings.h"

/* The file `fd` is about to be deleted, and no server has answered. If a run of the instance has died on this
 * node and is not recovered yet, keeps the file for that recovery (common/kept.h). */
void keep_alone(const struct settings *settings, int fd);

/* A run has a roster on its board from its start until it has stopped well, or has been recovered. */
bool run_has_roster(const char *state_dir, uint64_t run);
