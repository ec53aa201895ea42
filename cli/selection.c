#include "cli/selection.h"

#include "cli/connection.h"
#include "cli/output.h"
#include "common/clock.h"
#include "common/file_system.h"
#include "common/mark.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

int fail_on(const char *verb, const char *path, int error)
{
    const char *why = explanation(error);

    fflush(stdout);
    flockfile(stderr);
    fprintf(stderr, "univistor: cannot %s ", verb);
    print_name(stderr, path);
    fprintf(stderr, ": %s\n", why);
    funlockfile(stderr);
    return EXIT_FAILURE;
}

static size_t first_not_before(const struct listing *listing, const char *path)
{
    size_t low = 0;

    for (size_t high = listing->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(listing->files[middle].path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int choose(const struct listing *listing, const char *path, bool *chosen)
{
    char top[PATH_MAX];
    struct stat status;
    bool any = false;
    const int error = path_resolve(path, top);

    if (error)
        return fail_on("find", path, error);
    size_t length = strlen(top);
    for (size_t i = first_not_before(listing, top);
         i < listing->count && strncmp(listing->files[i].path, top, length) == 0; i++)
        if (path_is_within(listing->files[i].path, top))
            any = chosen[i] = true;
    if (!any && stat(top, &status) != 0)
        return fail_on("find", path, -errno);
    if (any || S_ISDIR(status.st_mode))
        return EXIT_SUCCESS;
    return fail_on("find", path, explain(-ENOENT, "it is not in the cache. `univistor put` brings it in."));
}

static int narrow(struct selection *selection, char **paths, int count)
{
    struct listing *listing = &selection->listing;
    bool *chosen = calloc(listing->count + 1, sizeof *chosen);
    size_t kept = 0;

    if (!chosen)
        return -ENOMEM;
    for (int i = 0; i < count; i++)
        selection->status |= choose(listing, paths[i], chosen);
    for (size_t i = 0; i < listing->count; i++)
        if (chosen[i])
            listing->files[kept++] = listing->files[i];
    listing->count = kept;
    free(chosen);
    return 0;
}

int selection_open(const struct settings *settings, char **paths, int count, struct selection *selection)
{
    *selection = (struct selection){0};

    int error = connect_to_instance(settings, &selection->client);
    if (!error)
        error = client_list(selection->client, &selection->listing);
    if (!error && count > 0)
        error = narrow(selection, paths, count);
    if (error)
        selection_close(selection);
    return error;
}

void selection_close(struct selection *selection)
{
    listing_free(&selection->listing);
    client_disconnect(selection->client);
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static int visit_entry(const FTSENT *entry, file_visitor visit, file_visitor visit_marked, void *arg)
{
    bool is_named = entry->fts_level == FTS_ROOTLEVEL;
    char folder[PATH_MAX];

    if (visit_marked && !is_named && strcmp(entry->fts_name, FOLDER_MARK) == 0) {
        snprintf(folder, sizeof folder, "%.*s", (int)entry->fts_parent->fts_pathlen, entry->fts_path);
        return visit_marked(folder, entry->fts_parent->fts_statp, arg);
    }
    switch (entry->fts_info) {
    case FTS_F:
        if (!is_named && mark_is_sidecar_name(entry->fts_name))
            return EXIT_SUCCESS;
        return visit(entry->fts_path, entry->fts_statp, arg);
    case FTS_D:
    case FTS_DP:
        return EXIT_SUCCESS;
    case FTS_DNR:
    case FTS_ERR:
    case FTS_NS:
        /* A running job may delete a file between the listing of its folder and the look at it. */
        if (!is_named && entry->fts_errno == ENOENT)
            return EXIT_SUCCESS;
        return fail_on("read", entry->fts_path, -entry->fts_errno);
    default:
        if (!is_named)
            return EXIT_SUCCESS;
        return fail_on("read", entry->fts_path, explain(-EINVAL, "it is neither a file nor a folder."));
    }
}

void await_fresh_names(char *const *paths)
{
    bool is_timed = false;

    for (; *paths; paths++) {
        struct glance glance;

        is_timed |= file_glance(AT_FDCWD, *paths, 0, &glance) == 0
                        ? traits_at(AT_FDCWD, *paths, glance.device).coherence == TIMED
                        : folder_renew(AT_FDCWD, *paths) == TIMED;
    }
    if (is_timed)
        sleep_seconds(TIMED_SECONDS);
}

int walk_files(const char *path, file_visitor visit, void *arg)
{
    return walk_files_and_marks(path, visit, NULL, arg);
}

int walk_files_and_marks(const char *path, file_visitor visit, file_visitor visit_marked, void *arg)
{
    char *tops[] = {(char *)path, NULL};
    FTS *walk = fts_open(tops, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, by_name);
    int status = EXIT_SUCCESS;

    if (!walk)
        return fail_on("read", path, -errno);
    for (FTSENT *entry; (entry = fts_read(walk));)
        status |= visit_entry(entry, visit, visit_marked, arg);
    if (errno)
        status = fail_on("read", path, -errno);
    fts_close(walk);
    return status;
}
