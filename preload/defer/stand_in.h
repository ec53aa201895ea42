/* A program that opens a folder that is a draft gets a stand-in: a sealed file in memory that names the
 * folder. It needs no table, so it outlasts `dup`, `fork` and `exec`, and a call that we do not see fails on
 * it. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

/* Returns the descriptor, or an error. */
int stand_in_make(uint64_t folder, const char *path, bool closes_on_exec);

bool is_stand_in(int fd);

/* The path of the folder that any descriptor is open on. Returns 1 for a stand-in, 0 for another, or an
 * error. */
int descriptor_path(int fd, char path[PATH_MAX]);

/* Puts the real folder, which has to exist by now, in the place of a stand-in. */
int stand_in_replace(int fd, const char *path);
