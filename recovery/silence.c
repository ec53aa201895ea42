#include "recovery/silence.h"

#include "common/fatal.h"
#include "common/settings.h"

char *silent_hosts(const struct board *board)
{
    char *hosts = NULL;
    size_t length = 0;

    if (board_get(board, POSTING_SILENT, 0, &hosts, &length) == 0 && length > 1 && hosts[length - 1] == '\0')
        return hosts;
    free(hosts);
    return NULL;
}

char *hosts_in_both(const char *list, const char *other)
{
    char *hosts = must_have(strdup(list));
    char *both = must_have(calloc(strlen(list) + 1, 1));
    char *end = both;
    char *rest = hosts;

    for (const char *host; (host = strsep(&rest, ","));) {
        if (pattern_list_matches(other, host))
            end = stpcpy(stpcpy(end, end > both ? "," : ""), host);
    }
    free(hosts);
    if (end > both)
        return both;
    free(both);
    return NULL;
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
