/* A file's own settings: the patterns that its path matches, and its hints. */
#include "common/log.h"
#include "romio-adio/driver.h"

#include <limits.h>
#include <unistd.h>

#define PREFIX "univistor_"

enum hint { FLUSH, TIER, CONSISTENCY, LAMINATE, STRIPE_SIZE, STRIPE_COUNT, FIRST_OST, HINT_COUNT };

static const char *const keys[HINT_COUNT] = {
    [FLUSH] = PREFIX "flush",
    [TIER] = PREFIX "tier",
    [CONSISTENCY] = PREFIX "consistency",
    [LAMINATE] = PREFIX "laminate",
    [STRIPE_SIZE] = "striping_unit",
    [STRIPE_COUNT] = "striping_factor",
    [FIRST_OST] = "romio_lustre_start_iodevice",
};

typedef char hint_text[MPI_MAX_INFO_VAL + 1];

static bool get_hint(MPI_Info info, enum hint hint, hint_text text)
{
    int found = 0;

    PMPI_Info_get(info, keys[hint], MPI_MAX_INFO_VAL, text, &found);
    return found;
}

static void move_hints(MPI_Info from, MPI_Info to, enum hint first)
{
    hint_text text;

    for (enum hint hint = 0; hint < HINT_COUNT; hint++) {
        if (!get_hint(from, hint, text))
            continue;
        if (hint >= first)
            PMPI_Info_set(to, keys[hint], text);
        PMPI_Info_delete(from, keys[hint]);
    }
}

static void warn_of_unknown_hints(ADIO_File fd, MPI_Info info)
{
    static bool warned;
    char key[MPI_MAX_INFO_KEY + 1];
    int rank = 0;
    int count = 0;

    PMPI_Comm_rank(fd->comm, &rank);
    PMPI_Info_get_nkeys(info, &count);
    for (int i = 0; rank == 0 && i < count && !warned; i++) {
        PMPI_Info_get_nthkey(info, i, key);
        warned = !strncmp(key, PREFIX, strlen(PREFIX));
        if (warned)
            log_warning("ignoring the unknown hint %s. The hints are %s, %s, %s and %s.", key, keys[FLUSH],
                        keys[TIER], keys[CONSISTENCY], keys[LAMINATE]);
    }
}

void driver_set_info(ADIO_File fd, MPI_Info info, int *error_code)
{
    if (fd->hints->initialized || info == MPI_INFO_NULL) {
        ADIOI_GEN_SetInfo(fd, info, error_code);
        return;
    }
    /* At the open, `info` is ROMIO's copy. ROMIO must not see the hints that we compare: it broadcasts each
     * one that a rank has, and so hangs if another rank lacks it. */
    PMPI_Info_create(&fd->info);
    move_hints(info, fd->info, 0);
    warn_of_unknown_hints(fd, info);
    ADIOI_GEN_SetInfo(fd, info, error_code);
}

MPI_Info hints_withdraw(ADIO_File fd)
{
    MPI_Info striping = MPI_INFO_NULL;

    PMPI_Info_create(&striping);
    move_hints(fd->info, striping, STRIPE_SIZE);
    return striping;
}

/* Tries the path as it was given, made absolute, and then with its folder's links and dots resolved. */
static bool path_matches(const char *patterns, const char *path)
{
    char given[2 * PATH_MAX];
    char folder[PATH_MAX] = "";
    char resolved[2 * PATH_MAX];

    if (!*patterns || (path[0] != '/' && !getcwd(folder, sizeof folder)))
        return false;
    snprintf(given, sizeof given, "%s%s%s", folder, path[0] == '/' ? "" : "/", path);
    if (pattern_list_matches(patterns, given))
        return true;

    char *slash = strrchr(given, '/');
    *slash = '\0';
    if (!realpath(given, folder))
        return false;
    snprintf(resolved, sizeof resolved, "%s/%s", folder, slash + 1);
    return pattern_list_matches(patterns, resolved);
}

static void apply_patterns(const char *path, struct open_plan *plan)
{
    struct settings *settings = &plan->settings;

    plan->bypass = path_matches(settings->exclude, path);
    if (path_matches(settings->scratch, path)) {
        settings->flush = FLUSH_OFF;
        settings->source.flush = SOURCE_HINT;
    } else if (*settings->include && !path_matches(settings->include, path)) {
        plan->bypass = true;
    }
}

/* As in ROMIO, a striping hint that is no fit number is ignored. */
static int64_t number_or(int64_t otherwise, const char *text, int64_t least, int64_t most)
{
    char *end = NULL;
    long long number = strtoll(text, &end, 10);

    return end == text || number < least || number > most ? otherwise : number;
}

/* `value` gets what the text means, for comparing between ranks. */
static int apply_hint(enum hint hint, const char *text, struct open_plan *plan, int64_t *value)
{
    struct settings *settings = &plan->settings;

    switch (hint) {
    case STRIPE_SIZE:
        *value = number_or(0, text, 0, INT64_MAX);
        plan->stripes.size = (uint64_t)*value;
        return 0;
    case STRIPE_COUNT:
        *value = plan->stripes.count = (int32_t)number_or(0, text, -1, INT32_MAX);
        return 0;
    case FIRST_OST:
        *value = plan->stripes.first_ost = (int32_t)number_or(-1, text, 0, INT32_MAX);
        return 0;
    default:
        break;
    }
    int error = settings_set(settings, keys[hint] + strlen(PREFIX), text, SOURCE_HINT);
    if (error)
        return explain(ERROR_HINT_VALUE, "%s", explanation(error));
    const int64_t values[] = {settings->flush, settings->tier, settings->consistency, settings->laminate};
    *value = values[hint];
    return 0;
}

int hints_plan(ADIO_File fd, int rank, struct open_plan *plan)
{
    /* One maximum over the values and their negatives gives each value's range. */
    enum { ABSENT = -2, NEGATED = HINT_COUNT, FAILED = 2 * HINT_COUNT, BYPASS, VOTES };
    int64_t mine[VOTES];
    int64_t most[VOTES];
    hint_text text;
    int error = 0;
    const struct settings *settings = link_settings(&error);

    plan->stripes = (struct stripe_hints){.first_ost = -1};
    plan->bypass = false;
    if (settings)
        plan->settings = *settings;
    if (settings && rank == 0)
        apply_patterns(fd->filename, plan);
    for (enum hint hint = 0; hint < HINT_COUNT; hint++) {
        mine[hint] = ABSENT;
        if (!error && get_hint(fd->info, hint, text))
            error = apply_hint(hint, text, plan, &mine[hint]);
        /* Programs give striping hints on rank 0 alone, and its plan is the one that counts. */
        mine[NEGATED + hint] = mine[hint] == ABSENT && hint >= STRIPE_SIZE ? -INT64_MAX : -mine[hint];
    }
    mine[FAILED] = error != 0;
    mine[BYPASS] = plan->bypass;
    PMPI_Allreduce(mine, most, VOTES, MPI_INT64_T, MPI_MAX, fd->comm);
    if (most[FAILED])
        return agree(fd->comm, error);

    plan->bypass = most[BYPASS];
    for (enum hint hint = 0; hint < HINT_COUNT; hint++) {
        if (-most[NEGATED + hint] < most[hint])
            return explain(
                ERROR_NOT_SAME,
                "cannot open %s: the hint %s differs between ranks. Give all ranks the same value.",
                fd->filename, keys[hint]);
    }
    return 0;
}

static void report_number(ADIO_File fd, enum hint hint, int64_t number)
{
    char text[24];

    snprintf(text, sizeof text, "%lld", (long long)number);
    PMPI_Info_set(fd->info, keys[hint], text);
}

void hints_report(ADIO_File fd)
{
    const struct open_file *file = file_of(fd);
    struct stripe_hints stripes = client_stripes(file->cached);

    PMPI_Info_set(fd->info, keys[FLUSH], flush_mode_name(file->options.flush));
    PMPI_Info_set(fd->info, keys[TIER], tier_name(file->options.tier));
    PMPI_Info_set(fd->info, keys[CONSISTENCY], consistency_name(file->options.consistency));
    PMPI_Info_set(fd->info, keys[LAMINATE], file->options.laminate ? "true" : "false");
    if (stripes.size > 0) {
        report_number(fd, STRIPE_SIZE, (int64_t)stripes.size);
        report_number(fd, STRIPE_COUNT, stripes.count);
        report_number(fd, FIRST_OST, stripes.first_ost);
    }
}
