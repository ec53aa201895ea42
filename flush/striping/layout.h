/* Gives a file its layout: the way that Lustre stripes it over OSTs. */
#pragma once

#include "common/settings.h"
#include "common/stripe_hints.h"
#include "flush/plan.h"

/* Called by one server before any writes to the file. On Lustre it plans and sets the layout if the file has
 * none yet. Returns a flush plan that fits the layout that the file really has. It cannot fail: if a layout
 * cannot be set, the default serves and a warning says so once. Blocks, and is thread-safe. */
struct flush_plan layout_choose(int fd, uint64_t size, uint32_t servers, const struct stripe_hints *hints,
                                const struct settings *settings);
