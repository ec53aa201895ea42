/* Runs that have ended with marks that nothing will take off, because bytes were lost or discarded. They are
 * noted in STATE_DIR/abandoned-1/, so that nobody waits for those files, and programs can write them anew. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void abandoned_note(const char *state_dir, uint64_t run);
bool run_is_abandoned(const char *state_dir, uint64_t run);
