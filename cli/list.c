/* ls, find and du, which all work from the listing of cached files. */
#include "cli/output.h"
#include "cli/selection.h"
#include "common/value.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

// clang-format off
#define LONG_FLAG {"long", NULL, "Show sizes, tiers and states too", 'l'}
#define NULL_FLAG {"null", NULL, "Print names unchanged, each ended by a NUL, for `xargs -0`", '0'}
// clang-format on

static void print_size_headings(void)
{
    printf("%10s %10s %10s %10s %10s %10s", "SIZE", "DIRTY", "DRAM", "SSD", "BB", "PFS");
}

static void print_sizes(const struct listed_file *file)
{
    printf("%10s %10s", size_text(file->size).text, size_text(file->dirty).text);
    for (int tier = 0; tier < TIER_COUNT; tier++)
        printf(" %10s", size_text(file->bytes[tier]).text);
}

/* JSON is printed by hand here: a tree of 100,000 objects takes most of a second to build and dump. */
static void print_json_sizes(const struct listed_file *file)
{
    printf("\"size\": %" PRIu64 ", \"dirty\": %" PRIu64 ", \"bytes\": {", file->size, file->dirty);
    for (int tier = 0; tier < TIER_COUNT; tier++)
        printf("%s\"%s\": %" PRIu64, tier ? ", " : "", tier_name(tier), file->bytes[tier]);
    putchar('}');
}

static int begin_json_row(const char *path, bool first)
{
    json_t *text = json_text(path);

    if (!text)
        return -ENOMEM;
    printf("%s\n  {\"path\": ", first ? "" : ",");
    json_dumpf(text, stdout, JSON_ENCODE_ANY);
    json_decref(text);
    fputs(", ", stdout);
    return 0;
}

static int print_json_files(const struct listing *listing)
{
    putchar('[');
    for (size_t i = 0; i < listing->count; i++) {
        int error = begin_json_row(listing->files[i].path, i == 0);
        if (error)
            return fail(error);
        printf("\"state\": \"%s\", ", listing->files[i].state);
        print_json_sizes(&listing->files[i]);
        putchar('}');
    }
    puts(listing->count ? "\n]" : "]");
    return EXIT_SUCCESS;
}

static int print_files(const struct invocation *invocation, const struct listing *listing)
{
    bool raw = flag_given(invocation, "null");
    bool detailed = flag_given(invocation, "long") && !raw;

    if (flag_given(invocation, "json"))
        return print_json_files(listing);
    if (detailed && listing->count) {
        print_size_headings();
        printf("  %-10s  PATH\n", "STATE");
    }
    for (size_t i = 0; i < listing->count; i++) {
        const struct listed_file *file = &listing->files[i];
        if (detailed) {
            print_sizes(file);
            printf("  %-10s  ", file->state);
        }
        if (raw)
            fputs(file->path, stdout);
        else
            print_name(stdout, file->path);
        putchar(raw ? '\0' : '\n');
    }
    return EXIT_SUCCESS;
}

struct criteria {
    const char *name;
    uint64_t least_size;
    uint64_t most_size;
    int tier; /* Or -1. */
    bool dirty;
    bool clean;
};

static bool meets(const struct listed_file *file, const struct criteria *criteria)
{
    const char *slash = strrchr(file->path, '/');

    return (!criteria->name || fnmatch(criteria->name, slash ? slash + 1 : file->path, 0) == 0) &&
           file->size >= criteria->least_size && file->size <= criteria->most_size &&
           (criteria->tier < 0 || file->bytes[criteria->tier]) &&
           !(file->dirty ? criteria->clean : criteria->dirty);
}

static int list_files(struct invocation *invocation, const struct criteria *criteria)
{
    struct selection selection;
    struct listing *listing = &selection.listing;
    size_t kept = 0;

    int error = selection_open(&invocation->settings, invocation->arguments, invocation->count, &selection);
    if (error)
        return fail(error);
    for (size_t i = 0; i < listing->count; i++)
        if (!criteria || meets(&listing->files[i], criteria))
            listing->files[kept++] = listing->files[i];
    listing->count = kept;

    int status = print_files(invocation, listing) | selection.status;
    selection_close(&selection);
    return status;
}

static int run_ls(struct invocation *invocation)
{
    return list_files(invocation, NULL);
}

static bool parse_size_test(const char *text, struct criteria *criteria)
{
    uint64_t size;

    if (!parse_size(text + (text[0] == '+' || text[0] == '-'), &size))
        return false;
    if (text[0] == '+')
        criteria->least_size = size + 1;
    else if (text[0] != '-')
        criteria->least_size = criteria->most_size = size;
    else if (size > 0)
        criteria->most_size = size - 1;
    return text[0] != '-' || size > 0;
}

static int run_find(struct invocation *invocation)
{
    const char *size = flag_value(invocation, "size");
    const char *tier = flag_value(invocation, "in");
    struct criteria criteria = {.name = flag_value(invocation, "name"),
                                .most_size = UINT64_MAX,
                                .tier = -1,
                                .dirty = flag_given(invocation, "dirty"),
                                .clean = flag_given(invocation, "clean")};

    if (size && !parse_size_test(size, &criteria))
        return usage_error(invocation, "--size takes a size such as 4K, +1G or -10M, not '%s'.", size);
    for (int i = 0; tier && i < TIER_COUNT; i++)
        if (strcasecmp(tier, tier_name(i)) == 0)
            criteria.tier = i;
    if (tier && criteria.tier < 0)
        return usage_error(invocation, "--in takes dram, ssd, bb or pfs, not '%s'.", tier);
    return list_files(invocation, &criteria);
}

struct usage {
    size_t files;
    struct listed_file sum;
};

static struct usage usage_within(const struct listing *listing, const char *top)
{
    struct usage usage = {0};

    for (size_t i = 0; i < listing->count; i++) {
        const struct listed_file *file = &listing->files[i];
        if (!path_is_within(file->path, top))
            continue;
        usage.files++;
        usage.sum.size += file->size;
        usage.sum.dirty += file->dirty;
        for (int tier = 0; tier < TIER_COUNT; tier++)
            usage.sum.bytes[tier] += file->bytes[tier];
    }
    return usage;
}

static void print_usage(struct usage usage, const char *label, bool json)
{
    if (json) {
        printf("\"files\": %zu, ", usage.files);
        print_json_sizes(&usage.sum);
        puts("}");
        return;
    }
    print_sizes(&usage.sum);
    printf(" %8zu  ", usage.files);
    print_name(stdout, label);
    putchar('\n');
}

static int run_du(struct invocation *invocation)
{
    bool json = flag_given(invocation, "json");
    struct selection selection;
    char top[PATH_MAX];
    int rows = 0;

    int error = selection_open(&invocation->settings, invocation->arguments, invocation->count, &selection);
    if (error)
        return fail(error);
    if (json) {
        fputs("{\"paths\": [", stdout);
    } else {
        print_size_headings();
        printf(" %8s  PATH\n", "FILES");
    }
    for (char **path = invocation->arguments; *path && !error; path++) {
        if (!realpath(*path, top))
            continue; /* The selection has complained of it. */
        error = json ? begin_json_row(top, rows == 0) : 0;
        print_usage(usage_within(&selection.listing, top), *path, json);
        rows++;
    }
    if (json)
        fputs("], ", stdout);
    if (json || rows != 1)
        print_usage(usage_within(&selection.listing, "/"), "total", json);
    selection_close(&selection);
    return error ? fail(error) : selection.status;
}

const struct command ls_command = {
    .name = "ls",
    .usage = "[PATH...]",
    .summary = "List cached files",
    .details =
        "Lists the files that the instance holds on any node: all of them, or those that the paths name or "
        "contain. Control characters in names are shown as C escapes. Nothing is flushed.",
    .flags = {LONG_FLAG, NULL_FLAG, JSON_FLAG},
    .most_arguments = ANY_NUMBER,
    .run = run_ls,
};

const struct command find_command = {
    .name = "find",
    .usage = "[PATH...]",
    .summary = "List the cached files that pass every test given",
    .flags = {{"name", "PATTERN", "The last part of the path matches this shell pattern", 0},
              {"size", "[+|-]SIZE", "The size is this, or with + more, or with - less", 0},
              {"in", "TIER", "Some of its bytes are in this tier", 0},
              {"dirty", NULL, "Some of its bytes are not on disk yet", 0},
              {"clean", NULL, "All its bytes are on disk", 0},
              LONG_FLAG,
              NULL_FLAG,
              JSON_FLAG},
    .most_arguments = ANY_NUMBER,
    .run = run_find,
};

const struct command du_command = {
    .name = "du",
    .usage = "[PATH...]",
    .summary = "Add up what is cached, by tier",
    .details = "Prints a row for each path, and a total in which each file counts once.",
    .flags = {JSON_FLAG},
    .most_arguments = ANY_NUMBER,
    .run = run_du,
};
