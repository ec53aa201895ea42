/* One attempt at a flush: its fate, and its target from the open to the close. */
#pragma once

#include "common/stripe_hints.h"
#include "flush/primary.h"

/* Begins an attempt at a flush. If the fate has a target, that is open afterwards, until `primary_complete`
 * or `primary_abort`. The first of those gives -ERR_NO_NAME if the file has been deleted meanwhile. */
int primary_prepare(struct primary *primary, const char *path, const struct flush_outline *outline,
                    struct preparation *preparation);
int primary_target(const struct primary *primary);
int primary_complete(struct primary *primary, const char *path, uint64_t size, struct file_time time,
                     bool is_closed);
int primary_abort(struct primary *primary);
