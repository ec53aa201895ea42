#include "recovery/silence.h"

#include "common/fatal.h"
#include "common/settings.h"

#include <stdio.h>

char *silent_hosts(const struct board *board)
{
    char *hosts = NULL;
    size_t length = 0;

    if (board_get(board, POSTING_SILENT, 0, &hosts, &length) == 0 && length > 1 && hosts[length - 1] == '\0')
        return hosts;
    free(hosts);
    return NULL;
}

void hosts_add(char **list, const char *hosts)
{
    char *before = *list;

    if (asprintf(list, "%s%s%s", before ? before : "", before ? "," : "", hosts) < 0)
        fatal(-ENOMEM);
    free(before);
}

char *hosts_in_both(const char *list, const char *other)
{
    char *hosts = must_have(strdup(list));
    char *both = NULL;
    char *rest = hosts;

    for (const char *host; (host = strsep(&rest, ","));) {
        if (pattern_list_matches(other, host))
            hosts_add(&both, host);
    }
    free(hosts);
    return both;
}

char *hosts_matching(const struct board *board, const char *patterns)
{
    struct roster_entry *roster = NULL;
    size_t count = 0;
    char *hosts = NULL;
    const int error = board_read_roster(board, &roster, &count, &(uint64_t){0});

    for (size_t i = 0; !error && i < count; i++) {
        if (pattern_list_matches_host(patterns, roster[i].host) &&
            !(hosts && pattern_list_matches(hosts, roster[i].host)))
            hosts_add(&hosts, roster[i].host);
    }
    free(roster);
    return hosts;
}

static int by_host(const void *left, const void *right)
{
    return strcmp(((const struct roster_entry *)left)->host, ((const struct roster_entry *)right)->host);
}

bool hosts_are_few(const struct board *board, const char *list, bool even_half)
{
    struct roster_entry *roster = NULL;
    size_t count = 0;
    size_t hosts = 0;
    size_t listed = 0;
    const int error = board_read_roster(board, &roster, &count, &(uint64_t){0});

    if (!error)
        qsort(roster, count, sizeof *roster, by_host);
    for (size_t i = 0; !error && i < count; i++) {
        if (i > 0 && by_host(&roster[i - 1], &roster[i]) == 0)
            continue;
        hosts++;
        listed += pattern_list_matches(list, roster[i].host);
    }
    free(roster);
    return !error && 2 * listed < hosts + even_half;
}
