#include "pmpi/info.h"

#include "common/range.h"
#include "common/text_file.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SITE_HINTS "/etc/romio-hints"

/* Keys and values in turn, each with a zero at its end, and then an empty key. */
static char *file_hints;

/* As in ROMIO, a line that is not of two words is skipped. */
static void read_hints_file(void)
{
    const char *named = getenv("ROMIO_HINTS");
    struct text_file text;

    if ((!named || text_file_open(named, MIB, &text) != 0) && text_file_open(SITE_HINTS, MIB, &text) != 0)
        return;
    char *end = file_hints = calloc(text.next ? strlen(text.next) + 2 : 1, 1);
    for (char *line; end && (line = text_file_next(&text));) {
        const char *key = strtok_r(line, " \t", &line);
        const char *value = key ? strtok_r(NULL, " \t", &line) : NULL;

        if (value && *key != '#' && !strtok_r(NULL, " \t", &line) && strlen(key) < MPI_MAX_INFO_KEY &&
            strlen(value) < MPI_MAX_INFO_VAL)
            end = stpcpy(stpcpy(end, key) + 1, value) + 1;
    }
    text_file_close(&text);
}

static void set_hint(MPI_Info *info, const char *key, const char *value)
{
    if (*info == MPI_INFO_NULL)
        PMPI_Info_create(info);
    PMPI_Info_set(*info, key, value);
}

static void copy_hints(MPI_Info from, MPI_Info *to)
{
    char key[MPI_MAX_INFO_KEY + 1];
    hint_text value;
    int count = 0;

    if (from != MPI_INFO_NULL)
        PMPI_Info_get_nkeys(from, &count);
    for (int i = 0; i < count; i++) {
        PMPI_Info_get_nthkey(from, i, key);
        if (hint_get(from, key, value))
            set_hint(to, key, value);
    }
}

MPI_Info info_for_open(MPI_Info given)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    MPI_Info info = MPI_INFO_NULL;

    pthread_once(&once, read_hints_file);
    for (const char *key = file_hints; key && *key;) {
        const char *value = key + strlen(key) + 1;

        if (!hint_get(info, key, (hint_text){0})) /* As in ROMIO, the first line counts. */
            set_hint(&info, key, value);
        key = value + strlen(value) + 1;
    }
    copy_hints(given, &info);
    return info;
}

static bool hint_is(MPI_Info info, const char *key, const char *wanted)
{
    hint_text value;

    return hint_get(info, key, value) && !strcasecmp(value, wanted);
}

/* Open MPI's own I/O ignores ROMIO's hints, and with only two ranks it lets each do its I/O alone. */
static bool works_together(const struct cached_handle *cached, const char *key)
{
    return INTERFACE_IS_OPEN_MPI ? cached->file.team.size > 2 : !hint_is(cached->hints, key, "disable");
}

/* Under Open MPI the ranks always meet in a sync, because its own sync is a barrier. */
bool info_update(struct cached_handle *cached, MPI_Info given, bool flag)
{
    enum { WRITES_TOGETHER, READS_TOGETHER, SYNCS_TOGETHER, FLAG, VOTES };

    copy_hints(given, &cached->hints);
    int64_t any[VOTES] = {[WRITES_TOGETHER] = works_together(cached, "romio_cb_write"),
                          [READS_TOGETHER] = works_together(cached, "romio_cb_read"),
                          [SYNCS_TOGETHER] = INTERFACE_IS_OPEN_MPI ||
                                             hint_is(cached->hints, "romio_synchronized_flush", "enable"),
                          [FLAG] = flag};
    team_most(&cached->file.team, any, VOTES);
    cached->writes_alone = !any[WRITES_TOGETHER];
    cached->reads_alone = !any[READS_TOGETHER];
    cached->syncs_together = any[SYNCS_TOGETHER];
    return any[FLAG];
}

void info_report(const struct cached_handle *cached, MPI_Info report)
{
    copy_hints(cached->hints, &report);
    hints_report(report, &cached->file.options, client_stripes(cached->file.cached));
}
