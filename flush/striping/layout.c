/* Carries a stripe plan out: set it, read it back, and deal out what the file really got. */
#include "flush/striping/layout.h"

#include "common/log.h"
#include "flush/striping/lustre.h"
#include "flush/striping/lustre_detect.h"

#include <errno.h>
#include <stdatomic.h>

/* Without stripes, large enough that a disk streams and small enough that shares come out even. */
#define PLAIN_UNIT (8 * MIB)

static void warn_once(int error)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&warned))
        log_warning("cannot set a Lustre layout: %s.\n"
                    "           Files are flushed with the default layout, which may be slower.",
                    explanation(error));
}

static int set_planned(int fd, struct stripe_request *request, struct stripe_plan *stripes)
{
    /* One stripe fits any file system, so a small file costs no poll of the OSTs. */
    bool small = request->file_size <= STRIPE_SIZE_FLOOR && request->hints.count == 0;
    request->osts = 1;
    int error = small ? 0 : lustre_usable_osts(fd, &request->osts);
    struct stripe_plan plan;
    if (!error)
        error = stripe_plan(request, &plan);
    if (!error)
        error = lustre_set_stripes(fd, plan, request->hints.first_ost);
    if (error && error != -EEXIST)
        return error;

    bool raced = error == -EEXIST;
    error = lustre_get_stripes(fd, request->file_size, stripes);
    if (error == -ENODATA || (!error && !raced && stripes->size != plan.size))
        return explain(-EACCES,
                       "the file system ignored the request, as it does where setstripe is restricted");
    return error;
}

struct flush_plan layout_choose(int fd, uint64_t size, uint32_t servers, const struct stripe_hints *hints,
                                const struct settings *settings)
{
    if (!layout_is_settable(fd))
        return flush_plan_make(size, servers, PLAIN_UNIT, 0);

    struct stripe_request request = stripe_request_from(settings, size, servers ? servers : 1, hints);
    struct stripe_plan stripes;
    int error = lustre_get_stripes(fd, size, &stripes);
    if (error == -ENODATA) {
        /* An empty file says nothing of what it will hold, so the site's default is the better guess. */
        if (size > 0 || request.hints.size != 0 || request.hints.count != 0) {
            error = set_planned(fd, &request, &stripes);
            if (error)
                warn_once(error);
        }
        if (error && lustre_set_default(fd) == 0)
            error = lustre_get_stripes(fd, size, &stripes);
    } else if (error) {
        warn_once(error);
    }
    return error ? flush_plan_make(size, servers, PLAIN_UNIT, 0)
                 : flush_plan_make(size, servers, stripes.size, stripes.count);
}
