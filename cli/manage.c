/* rm and laminate. */
#include "cli/connection.h"
#include "cli/deferred.h"
#include "cli/reader.h"
#include "cli/selection.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static int remove_file(struct client *client, const char *path, bool cache_only)
{
    struct name_reply reply = {0};
    int error = cache_only ? act_on_path(client, path, FILE_RELEASE, NULL)
                           : deferred_prepare(client, path, NAME_REMOVE_FILE, &reply);

    if (!error && reply.verdict == NAME_ON_DISK)
        error = client_delete(client, path);
    client_unpin(client, reply.pin, !error);
    return error ? fail_on("remove", path, error) : EXIT_SUCCESS;
}

static int remove_folder(const struct settings *settings, char *path, bool cache_only)
{
    struct selection selection;

    int error = selection_open(settings, &path, 1, &selection);
    if (error)
        return fail(error);
    int status = selection.status;
    for (size_t i = 0; i < selection.listing.count; i++)
        status |= remove_file(selection.client, selection.listing.files[i].path, cache_only);
    selection_close(&selection);
    return status;
}

static int remove_path(const struct invocation *invocation, struct client *client, char *path)
{
    bool force = flag_given(invocation, "force");
    bool cache_only = flag_given(invocation, "cache-only");
    struct cached_file state;
    struct name_reply draft;
    struct stat status;

    if (deferred_prepare(client, path, NAME_LOOK, &draft) == 0 && draft.verdict == NAME_SERVED)
        status.st_mode = draft.status.mode;
    else if (lstat(path, &status) != 0)
        return force && errno == ENOENT ? EXIT_SUCCESS : fail_on("remove", path, -errno);
    if (S_ISDIR(status.st_mode)) {
        if (flag_given(invocation, "recursive"))
            return remove_folder(&invocation->settings, path, cache_only);
        return fail_on("remove", path,
                       explain(-EISDIR, "it is a folder. With -r, its cached files are removed."));
    }
    if (!force && draft.verdict != NAME_SERVED) {
        int error = act_on_path(client, path, FILE_QUERY, &state);
        if (!error && !state.known)
            error = explain(-ENOENT, "it is not in the cache.%s",
                            cache_only ? "" : " -f deletes it all the same.");
        if (error)
            return fail_on("remove", path, error);
    }
    return remove_file(client, path, cache_only);
}

static int laminate_file(const char *path, const struct stat *status, void *client)
{
    int error = act_on_path(client, path, FILE_LAMINATE, NULL);

    (void)status;
    return error ? fail_on("laminate", path, error) : EXIT_SUCCESS;
}

static int run_on_paths(struct invocation *invocation)
{
    const bool removes = strcmp(invocation->command->name, "rm") == 0;
    struct client *client;
    int status = EXIT_SUCCESS;

    int error = connect_to_instance(&invocation->settings, &client);
    if (error)
        return fail(error);
    if (!removes || flag_given(invocation, "cache-only"))
        status = deferred_make_real(client, invocation->arguments);
    for (char **path = invocation->arguments; *path; path++)
        status |= removes ? remove_path(invocation, client, *path) : walk_files(*path, laminate_file, client);
    client_disconnect(client);
    return status;
}

const struct command rm_command = {
    .name = "rm",
    .usage = "PATH...",
    .summary = "Delete cached files, from the cache and from the disk",
    .details = "Bytes that have not been flushed are dropped. Folders, and the files in them that are not "
               "cached, stay.",
    .flags = {{"recursive", NULL, "Remove the cached files below a folder", 'r'},
              {"force", NULL, "Pass over a missing file, and delete a named one even if it is not cached",
               'f'},
              {"cache-only", NULL, "Keep the file: flush it, and drop only the cached copy", 0}},
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .run = run_on_paths,
};

const struct command laminate_command = {
    .name = "laminate",
    .usage = "PATH...",
    .summary = "Make files read-only for good",
    .details =
        "A laminated file loses its write permissions and cannot be opened for writing, so every node may "
        "keep "
        "what it has learned of it. It is still flushed, and can still be renamed and deleted. A folder "
        "stands for the files below it.",
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .run = run_on_paths,
};
