/* A file that lacks bytes for good must not stop the job that restarts and creates it again. */
#pragma once

#include <stdbool.h>

/* Frees the name of the open file `fd` if its mark is of an abandoned run, and tells the user where the file
 * has gone. Returns whether it did. */
bool lost_file_move_aside(int fd, const char *state_dir);
