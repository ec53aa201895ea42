#include "cli/output.h"
#include "cli/reader.h"
#include "cli/selection.h"
#include "common/range.h"

#include <errno.h>
#include <inttypes.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

#define EXIT_NO_MATCH 1
#define EXIT_TROUBLE 2

/* A longer line is searched in parts, each of which starts with the end of the last. */
#define LONGEST_LINE MIB
#define OVERLAP (64 * KIB)

enum report { REPORT_LINES, REPORT_NAMES, REPORT_COUNTS };

struct search {
    regex_t pattern;
    const char *literal; /* The pattern, if strstr can stand in for it. */
    enum report report;
    bool numbered;
    bool named;
    json_t *rows; /* NULL unless the output is JSON. */
    char *line;
    bool found;
};

/* The state of a search within one file. */
struct scan {
    struct search *search;
    const char *path;
    uint64_t line_number;
    uint64_t matches;
    size_t length;     /* The bytes in `search->line` so far. */
    bool continued;    /* The start of the line has been dropped. */
    bool line_matched; /* A dropped part of the line, or a line of a binary file, has matched. */
    bool binary;
};

static bool part_matches(const struct scan *scan, bool is_last)
{
    const struct search *search = scan->search;

    search->line[scan->length] = '\0';
    if (search->literal)
        return strstr(search->line, search->literal) != NULL;
    int flags = (scan->continued ? REG_NOTBOL : 0) | (is_last ? 0 : REG_NOTEOL);
    return regexec(&search->pattern, search->line, 0, NULL, flags) == 0;
}

static void print_line(const struct scan *scan)
{
    const struct search *search = scan->search;

    if (search->rows) {
        json_array_append_new(search->rows,
                              json_pack("{so sI so}", "path", json_text(scan->path), "line",
                                        (json_int_t)scan->line_number, "text", json_text(search->line)));
        return;
    }
    if (search->named) {
        print_name(stdout, scan->path);
        putchar(':');
    }
    if (search->numbered)
        printf("%" PRIu64 ":", scan->line_number);
    puts(search->line);
}

static void end_line(struct scan *scan)
{
    if (scan->line_matched || part_matches(scan, true)) {
        scan->matches++;
        if (scan->search->report == REPORT_LINES && !scan->binary)
            print_line(scan);
        scan->line_matched = scan->binary;
    }
    scan->length = 0;
    scan->continued = false;
}

static void extend_line(struct scan *scan, const char *bytes, size_t length)
{
    char *line = scan->search->line;

    while (length > 0) {
        if (scan->length == LONGEST_LINE) {
            scan->line_matched = scan->line_matched || part_matches(scan, false);
            memmove(line, line + LONGEST_LINE - OVERLAP, OVERLAP);
            scan->length = OVERLAP;
            scan->continued = scan->binary = true;
        }
        size_t part = min_u64(length, LONGEST_LINE - scan->length);
        memcpy(line + scan->length, bytes, part);
        scan->length += part;
        bytes += part;
        length -= part;
    }
}

/* As in GNU grep, a NUL makes a file binary, and ends a line. */
static int scan_block(const char *bytes, size_t length, uint64_t offset, void *arg)
{
    struct scan *scan = arg;
    const char *end = bytes + length;
    enum report report = scan->search->report;

    (void)offset;
    scan->binary = scan->binary || memchr(bytes, '\0', length);
    while (bytes < end) {
        const char *stop = bytes;
        while (stop < end && *stop != '\n' && *stop != '\0')
            stop++;
        extend_line(scan, bytes, (size_t)(stop - bytes));
        if (stop == end)
            break;
        if (*stop == '\n' || scan->length > 0) {
            end_line(scan);
            if (report == REPORT_NAMES ? scan->matches > 0 : report == REPORT_LINES && scan->line_matched)
                return 1;
            scan->line_matched = false;
        }
        scan->line_number += *stop == '\n';
        bytes = stop + 1;
    }
    return 0;
}

/* Prints the result for a file as a whole: its count, its name, or that it is binary and matches. In a binary
 * file, a match leaves `line_matched` set. */
static void print_summary(const struct scan *scan)
{
    const struct search *search = scan->search;
    bool counting = search->report == REPORT_COUNTS;
    bool binary = search->report == REPORT_LINES;

    if (!counting && !(binary ? scan->line_matched : scan->matches > 0))
        return;
    if (search->rows) {
        json_t *count = counting ? json_integer((json_int_t)scan->matches) : NULL;
        json_array_append_new(search->rows, json_pack("{so so* so*}", "path", json_text(scan->path), "count",
                                                      count, "binary", binary ? json_true() : NULL));
        return;
    }
    if (!counting || search->named)
        print_name(stdout, scan->path);
    if (counting)
        printf("%s%" PRIu64 "\n", search->named ? ":" : "", scan->matches);
    else
        puts(binary ? ": binary file matches" : "");
}

static int search_files(struct search *search, const struct settings *settings,
                        const struct selection *selection)
{
    int status = selection->status;

    for (size_t i = 0; i < selection->listing.count; i++) {
        struct scan scan = {.search = search, .path = selection->listing.files[i].path, .line_number = 1};
        int error = read_through_cache(selection->client, settings, scan.path, scan_block, &scan);
        if (error) {
            status = fail_on("search", scan.path, error);
            continue;
        }
        if (scan.length > 0)
            end_line(&scan);
        print_summary(&scan);
        search->found = search->found || scan.matches > 0;
    }
    if (search->rows)
        status |= print_json(search->rows);
    return status ? EXIT_TROUBLE : search->found ? EXIT_SUCCESS : EXIT_NO_MATCH;
}

static int compile(const struct invocation *invocation, struct search *search)
{
    static const char special[] = "\\^$.[]|()*+?{}";
    const char *text = invocation->arguments[0];
    bool fixed = flag_given(invocation, "fixed-strings");
    bool any_case = flag_given(invocation, "ignore-case");
    char *escaped = malloc(2 * strlen(text) + 1);
    char *end = escaped;

    if (!escaped)
        return -ENOMEM;
    for (const char *at = text; *at; at++) {
        if (fixed && strchr(special, *at))
            *end++ = '\\';
        *end++ = *at;
    }
    *end = '\0';
    int fault = regcomp(&search->pattern, escaped, REG_EXTENDED | REG_NOSUB | (any_case ? REG_ICASE : 0));
    free(escaped);
    if (fault) {
        char why[128];
        regerror(fault, &search->pattern, why, sizeof why);
        return explain(-EINVAL, "'%s' is not a regular expression: %s. -F takes it as it stands.", text, why);
    }
    search->literal = !any_case && (fixed || !strpbrk(text, special)) ? text : NULL;
    return 0;
}

static int run_grep(struct invocation *invocation)
{
    static char line[LONGEST_LINE + 1];
    struct search search = {.line = line, .numbered = flag_given(invocation, "line-number")};
    struct selection selection;
    struct stat only;

    if (flag_given(invocation, "files-with-matches"))
        search.report = REPORT_NAMES;
    else if (flag_given(invocation, "count"))
        search.report = REPORT_COUNTS;
    search.named =
        invocation->count != 2 || stat(invocation->arguments[1], &only) != 0 || S_ISDIR(only.st_mode);

    int error = compile(invocation, &search);
    int status = EXIT_TROUBLE;
    if (!error) {
        error = selection_open(&invocation->settings, invocation->arguments + 1, invocation->count - 1,
                               &selection);
        if (!error) {
            search.rows = flag_given(invocation, "json") ? json_array() : NULL;
            status = search_files(&search, &invocation->settings, &selection);
            selection_close(&selection);
        }
        regfree(&search.pattern);
    }
    if (error)
        fail(error);
    return status;
}

const struct command grep_command = {
    .name = "grep",
    .usage = "PATTERN [PATH...]",
    .summary = "Search cached files for an extended regular expression",
    .details =
        "Searches all cached files, or those that the paths name or contain, and flushes nothing. A file "
        "with "
        "a NUL, or a line over 1 MiB, is binary: only the fact of a match is printed. The exit status is 0 "
        "for a match, 1 for none and 2 for an error.",
    .flags = {{"ignore-case", NULL, "Match either letter case", 'i'},
              {"fixed-strings", NULL, "Take the pattern as it stands", 'F'},
              {"line-number", NULL, "Number the lines", 'n'},
              {"files-with-matches", NULL, "Print only the names of the files that match", 'l'},
              {"count", NULL, "Print only how many lines match", 'c'},
              JSON_FLAG},
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .run = run_grep,
};
