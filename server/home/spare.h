/* A file that is rewritten in place is not whole while that is flushed. So its new version first goes to a
 * spare, a hidden file that recovery can bring back, and in place only when the spare's round has landed.
 * While the program outruns the disk, only spares are written.
 *
 * All of these need the file's mutex, and wait. */
#pragma once

#include "server/home/private.h"

/* Fixes the version that the marked file has now, for its flush to write. False if it is not worth a spare.
 */
bool spare_freeze(struct home_file *file);

/* Writes the frozen spare, and gives up the mutex meanwhile. If that fails there is no spare afterwards. */
void spare_write(struct home_file *file);

/* Takes the next step that has to come before the file is flushed in place, and returns false if there is
 * none. May give up the mutex. */
bool spare_clear_way(struct home_file *file);

/* Ends the file's spare, which is not being written, unless it has none. With `keeps`, its hidden file stays
 * for its round. */
void spare_end(struct home_file *file, bool keeps);

void spare_end_keeping_in_place(struct home_file *file);
