/* Gives a file its layout: the way that Lustre stripes it over OSTs. */
#pragma once

#include "common/settings.h"
#include "common/stripe_hints.h"
#include "flush/plan.h"
#include "flush/striping/site_layout.h"

struct layout_request {
    const char *path; /* Absolute. Its folder has the site's default. */
    uint64_t size;
    uint32_t servers;
    const struct stripe_hints *hints; /* May be NULL. */
    const struct settings *settings;
};

/* Whether a new file on Lustre is to get a plan, and if so in which pool. */
bool layout_wants_plan(const struct layout_request *request, char pool[POOL_NAME_MAX]);

/* Called by one server before any writes to the file. On Lustre it plans and sets the layout, if the file has
 * none yet and the site's is not the better one. Returns a flush plan that fits the layout that the file
 * really has. It cannot fail: if a layout cannot be set, the default serves and a warning says so once.
 * Blocks, and is thread-safe. */
struct flush_plan layout_choose(int fd, const struct layout_request *request);

/* Counts the OSTs that a plan for the file can use. */
int layout_count_osts(int fd, const struct layout_request *request, const char *pool, uint32_t *count);
