/* Asking for a file's flush, waiting for it, and keeping it away. */
#pragma once

#include "server/home/private.h"

bool home_flushes_unasked(const struct home_file *file);

/* Has all that was written to a marked file so far flushed. Returns the number for `home_await_flush`.
 * Neither needs the mutex, and the second must not have it. */
uint64_t home_request_flush(struct home_file *file, enum haste haste);
int home_await_flush(struct home_file *file, uint64_t number);

/* Cancels, or hurries, what the running flush is writing. Needs the mutex. */
void home_order_flush(struct home_file *file, bool cancels);

/* These two need the mutex, and give it up meanwhile, so the file may be FILE_GONE afterwards. */

/* Succeeds at once for a file without a mark. */
int home_flush_and_wait(struct home_file *file);

/* Returns when no flush runs, but for that of a spare which a round is owed. One that does is cancelled,
 * unless somebody waits for it. */
void home_interrupt_flush(struct home_file *file);
