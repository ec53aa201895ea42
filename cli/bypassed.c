#include "cli/bypassed.h"

#include "cli/output.h"
#include "common/fatal.h"
#include "common/json_text.h"
#include "common/value.h"

#include <ctype.h>
#include <stdio.h>

#define FILES_SHOWN 5

static int by_size(const void *left, const void *right)
{
    const uint64_t one = json_count(*(json_t *const *)left, "size");
    const uint64_t other = json_count(*(json_t *const *)right, "size");

    return (one < other) - (one > other);
}

/* Adds a pattern that matches the file and those of other steps and ranks. Digits become a wildcard, and so
 * do spaces and unprintable characters. */
static void add_pattern(FILE *list, const char *path)
{
    bool is_after_star = false;

    for (const char *name = basename(path); *name; name++) {
        const unsigned char letter = (unsigned char)*name;
        const bool is_star = isdigit(letter) || !isgraph(letter);

        if (!is_star && strchr("*?[]\\,:", letter))
            fputc('\\', list);
        if (!is_star || !is_after_star)
            fputc(is_star ? '*' : letter, list);
        is_after_star = is_star;
    }
}

static void print_advice(const struct settings *settings, json_t *const *files, size_t count)
{
    char *patterns = NULL;
    size_t length = 0;
    FILE *list = must_have(open_memstream(&patterns, &length));
    bool is_new = false;

    fputs(settings->posix, list);
    for (size_t i = 0; i < count && fflush(list) == 0; i++) {
        const char *path = json_member_text(files[i], "path");

        if (*json_member_text(files[i], "demoted_by") || pattern_list_matches(patterns, path))
            continue;
        fputs(length > 0 ? "," : "", list);
        add_pattern(list, path);
        is_new = true;
    }
    if (fclose(list) == 0 && is_new) {
        fputs("           To cache them, add --posix ", stderr);
        print_quoted(stderr, patterns, "'");
        fputc('\n', stderr);
    }
    free(patterns);
}

void print_bypassed(const struct settings *settings, const json_t *status)
{
    json_t **files = NULL;
    size_t count = 0;
    json_t *file;
    size_t index;

    json_array_foreach (json_object_get(status, "bypassed"), index, file) {
        bool is_known = false;

        for (size_t i = 0; i < count; i++)
            is_known |= json_equal(json_object_get(files[i], "path"), json_object_get(file, "path"));
        if (!is_known)
            APPEND(files, count, file);
    }
    if (count == 0)
        return;
    qsort(files, count, sizeof *files, by_size);
    log_warning("large files were written past the cache:");
    for (size_t i = 0; i < count && i < FILES_SHOWN; i++) {
        const char *call = json_member_text(files[i], "demoted_by");

        fprintf(stderr, "           %10s  ", size_text(json_count(files[i], "size")).text);
        print_name(stderr, json_member_text(files[i], "path"));
        fprintf(stderr, *call ? " (demoted by %s)\n" : "%s\n", call);
    }
    print_advice(settings, files, count);
    free(files);
}
