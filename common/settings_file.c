#include "common/settings_file.h"

#include "common/log.h"
#include "common/option_table.h"
#include "common/range.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* Replaces $NAME and ${NAME}, so that one file can name a folder that differs from job to job. */
static int expand_variables(const char *text, char *out, size_t room)
{
    size_t length = 0;

    *out = '\0';
    while (*text && length < room) {
        bool braced = text[0] == '$' && text[1] == '{';
        size_t span = *text == '$' ? strspn(text + 1 + braced, NAME_CHARACTERS) : 0;
        char name[128];

        if (span == 0 || (braced && text[2 + span] != '}')) {
            length += (size_t)snprintf(out + length, room - length, "%c", *text++);
            continue;
        }
        snprintf(name, sizeof name, "%.*s", (int)span, text + 1 + braced);

        const char *value = getenv(name);

        if (!value)
            return explain(-EINVAL, "$%s is not set.", name);
        length += (size_t)snprintf(out + length, room - length, "%s", value);
        text += 1 + span + (braced ? 2 : 0);
    }
    return 0;
}

/* Returns -ENOENT if the line names an unknown setting. */
static int apply_line(struct settings *settings, char *line)
{
    /* With such line endings, one comment would hide the rest of the file. */
    if (strchr(line, '\r'))
        return explain(-EINVAL, "the line has a carriage return in it. End lines with LF or CRLF.");
    if (!*line || *line == '#' || *line == ';' || (*line == '[' && strchr(line, ']')))
        return 0;
    if (strncasecmp(line, "export ", strlen("export ")) == 0)
        line += strlen("export ");

    char *separator = strpbrk(line, "=:");

    if (!separator)
        return explain(-EINVAL, "'%.200s' is not of the form 'name = value'.", line);
    *separator = '\0';

    const char *name = text_unquote(line);
    const struct option_row *option = name ? option_find(name) : NULL;
    const char *value = text_unquote(separator + 1);
    char expanded[2 * sizeof(setting_TEXT)];

    if (!option)
        return explain(-ENOENT, "there is no setting '%.200s'. `univistor config` lists them.",
                       name ? name : line);
    if (!value)
        return explain(-EINVAL, "the value of %s lacks its closing quote.", option->name);

    int error = expand_variables(value, expanded, sizeof expanded);

    if (error)
        return error;
    if (!*expanded)
        return option_set(settings, option, option->name, option->fallback, SOURCE_DEFAULT);
    return option_set(settings, option, option->name, expanded, SOURCE_FILE);
}

int settings_file_apply(struct settings *settings, struct text_file *file, const char *path, bool warn)
{
    for (char *line; (line = text_file_next(file));) {
        int error = apply_line(settings, text_trim(line));

        if (error == -ENOENT) {
            const char *why = explanation(error);

            if (warn)
                log_warning("%s, line %d: %s", path, file->line, why);
        } else if (error) {
            return explain(error, "%s, line %d: %s", path, file->line, explanation(error));
        }
    }
    return 0;
}

/* Finds the user's file: $UNIVISTOR_CONFIG, or else univistor.conf in the XDG folder. The path is empty if
 * there is no home. Returns whether the variable named the file, which then has to exist. */
static bool settings_file_path(char path[PATH_MAX])
{
    const char *named = getenv("UNIVISTOR_CONFIG");
    const char *folder = getenv("XDG_CONFIG_HOME");
    const char *home = getenv("HOME");

    *path = '\0';
    if (named && *named)
        snprintf(path, PATH_MAX, "%s", named);
    else if (folder && *folder)
        snprintf(path, PATH_MAX, "%s/univistor.conf", folder);
    else if (home && *home)
        snprintf(path, PATH_MAX, "%s/.config/univistor.conf", home);
    return named && *named;
}

static int load_file(struct settings *settings, const char *path, bool required, bool warn)
{
    struct text_file file;
    int error = text_file_open(path, MIB, &file);

    /* After `su`, HOME may still be a folder that this user cannot enter. */
    if (!required && (error == -ENOENT || error == -ENOTDIR || error == -EACCES))
        return 0;
    if (error)
        return explain(-EINVAL, "cannot read the settings file %s: %s.", path, explanation(error));
    error = settings_file_apply(settings, &file, path, warn);
    text_file_close(&file);
    return error;
}

int settings_files_load(struct settings *settings, bool warn)
{
    char path[PATH_MAX];
    bool required = settings_file_path(path);
    int error = load_file(settings, SITE_SETTINGS_FILE, false, warn);

    return error ? error : load_file(settings, path, required, warn);
}
