#include "cli/deferred.h"

#include "common/fatal.h"
#include "common/file_key.h"
#include "common/paths.h"

#include <stdio.h>

static void add_spelling(FILE *out, const char *given, const char *real)
{
    if (!strchr(given, ':') && !strchr(real, ':'))
        fprintf(out, "%s%s:%s", ftell(out) > 0 ? ":" : "", given, real);
}

/* The working folder is listed too if $PWD leads to it through a symbolic link, since a script may write to
 * "$PWD/out". */
char *deferred_spellings(const struct settings *settings)
{
    const char *list = settings->defer;
    const char *shells = getenv("PWD");
    char given[PATH_MAX];
    char real[PATH_MAX];
    char *text;
    size_t length;
    FILE *out = must_have(open_memstream(&text, &length));

    while (path_list_next(&list, given) && path_resolve(given, real) == 0) {
        add_spelling(out, real, real);
        if (strcmp(given, real) != 0)
            add_spelling(out, given, real);
    }
    if (ftell(out) > 0 && shells && *shells == '/' && realpath(shells, real) && strcmp(shells, real) != 0)
        add_spelling(out, shells, real);
    if (ferror(out) | fclose(out))
        fatal(-ENOMEM);
    return text;
}

/* A removal does not follow a link at the end. */
static int resolve(const char *path, enum name_verb verb, char real[PATH_MAX])
{
    char folder[PATH_MAX];
    char parent[PATH_MAX];

    if (verb != NAME_REMOVE_FILE || !name_is_sound(basename(path)))
        return path_resolve(path, real);
    path_folder(path, folder);
    return path_resolve(folder, parent)
               ?: snprintf(real, PATH_MAX, "%s/%s", parent[1] ? parent : "", basename(path)) < PATH_MAX
                  ? 0
                  : -ENAMETOOLONG;
}

int deferred_prepare(struct client *client, const char *path, enum name_verb verb, struct name_reply *reply)
{
    struct name_reply unwanted;
    char real[PATH_MAX];

    reply = reply ? reply : &unwanted;
    *reply = (struct name_reply){.verdict = NAME_ON_DISK};
    if (!*client_settings(client)->defer || resolve(path, verb, real) != 0)
        return 0;
    const int error = client_name_call(
        client, &(struct name_request){{.verb = verb, .is_resolved = true}, .path = real}, reply);
    if (error == -ERR_NOT_DUE)
        return explain(error, "%s is not on disk, and no flush is due. Run `univistor flush`.", path);
    return error ?: reply->error ? explain(reply->error, "%s: %s.", path, error_text(reply->error)) : 0;
}

int deferred_make_real(struct client *client, char *const *paths)
{
    int status = EXIT_SUCCESS;

    for (; *paths; paths++) {
        const int error = deferred_prepare(client, *paths, NAME_USE_ALL, NULL);

        if (error && error != -ENOENT && error != -ENOTDIR) {
            log_warning("%s", explanation(error));
            status = EXIT_FAILURE;
        }
    }
    return status;
}
