/* Carries a stripe plan out: set it, read it back, and deal out what the file really got. */
#include "flush/striping/layout.h"

#include "common/file_system.h"
#include "common/log.h"
#include "flush/striping/lustre.h"

#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

/* The unit of a file without stripes is large enough that a disk streams, and small enough that shares come
 * out even. */
#define PLAIN_UNIT (8 * MIB)

static void warn_once(int error)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;

    /* Those two mean that the file or its folder has just been deleted. */
    if (error != -ESTALE && error != -ENOENT && !atomic_flag_test_and_set(&warned))
        log_warning("cannot set a Lustre layout: %s.\n"
                    "           Files are flushed with the default layout, which may be slower.",
                    explanation(error));
}

struct folder {
    char path[PATH_MAX];
};

static struct folder folder_of(const struct layout_request *request)
{
    struct folder folder;

    snprintf(folder.path, sizeof folder.path, "%.*s", (int)(strrchr(request->path, '/') + 1 - request->path),
             request->path);
    return folder;
}

int layout_count_osts(int fd, const struct layout_request *request, const char *pool, uint32_t *count)
{
    return lustre_usable_osts(fd, folder_of(request).path, pool, count);
}

static int set_planned(int fd, const struct layout_request *asked, const char *pool, struct site_layout *got)
{
    struct stripe_request request =
        stripe_request_from(asked->settings, asked->size, asked->servers ? asked->servers : 1, asked->hints);
    /* One stripe fits any file system, so a small file costs no poll of the OSTs. */
    const bool is_small = request.file_size <= STRIPE_SIZE_FLOOR && request.hints.count == 0;
    struct stripe_plan plan = {0};

    request.osts = 1;
    int error = is_small ? 0 : layout_count_osts(fd, asked, pool, &request.osts);
    error = error ? error : stripe_plan(&request, &plan);
    error = error ? error : lustre_set_stripes(fd, plan, request.hints.first_ost, pool);
    if (error && error != -EEXIST)
        return error;

    const bool has_raced = error == -EEXIST;
    error = lustre_get_layout(fd, got);
    if (error == -ENODATA || (!error && !has_raced && got->components->stripes.size != plan.size))
        return explain(-EACCES,
                       "the file system ignored the request, as it does where setstripe is restricted");
    if (!error && !has_raced && got->components->stripes.count < plan.count)
        lustre_note_cap(pool, got->components->stripes.count);
    return error;
}

bool layout_wants_plan(const struct layout_request *request, char pool[POOL_NAME_MAX])
{
    const struct settings *settings = request->settings;
    const bool is_asked_for =
        *settings->stripe_pool || (request->hints && (request->hints->size || request->hints->count));
    struct site_layout site;

    if (settings->striping == STRIPING_OFF)
        return false;
    const int error = *settings->stripe_pool ? 0 : lustre_get_default(folder_of(request).path, &site);
    if (error) {
        warn_once(error);
        return false;
    }
    snprintf(pool, POOL_NAME_MAX, "%.*s", POOL_NAME_MAX - 1,
             *settings->stripe_pool ? settings->stripe_pool
                                    : main_component(&site, request->size, true)->pool);
    return is_asked_for || !reason_to_keep(&site, request->size);
}

struct flush_plan layout_choose(int fd, const struct layout_request *request)
{
    const struct flush_plan plain = flush_plan_make(request->size, request->servers, PLAIN_UNIT, 0);
    struct site_layout got;
    char pool[POOL_NAME_MAX];

    if (!traits_of(fd).is_lustre)
        return plain;
    const bool has_plan = layout_wants_plan(request, pool);
    /* One server writes it in one piece, and its open gives it the default: so nothing has to be asked. */
    if (!has_plan && request->size <= STRIPE_SIZE_FLOOR)
        return plain;
    int error = lustre_get_layout(fd, &got);
    if (error == -ENODATA && has_plan)
        error = set_planned(fd, request, pool, &got);
    if (error && error != -ENODATA)
        warn_once(error);
    if (error && lustre_set_default(fd) == 0)
        error = lustre_get_layout(fd, &got);
    if (error)
        return plain;
    const struct stripe_plan stripes = main_component(&got, request->size, false)->stripes;
    uint32_t count = stripes.count;
    /* A component that has no objects yet may say "all". */
    if (count == 0 &&
        layout_count_osts(fd, request, main_component(&got, request->size, false)->pool, &count) != 0)
        count = 1;
    return flush_plan_make(request->size, request->servers, stripes.size, count ? count : 1);
}
