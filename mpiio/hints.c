#include "mpiio/hints.h"

#include "common/log.h"
#include "common/text.h"
#include "mpiio/errors.h"
#include "mpiio/process.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PREFIX "univistor_"

enum hint { FLUSH, TIER, CONSISTENCY, LAMINATE, COPIES, STRIPE_SIZE, STRIPE_COUNT, FIRST_OST, HINT_COUNT };

static const char *const keys[HINT_COUNT] = {
    [FLUSH] = PREFIX "flush",
    [TIER] = PREFIX "tier",
    [CONSISTENCY] = PREFIX "consistency",
    [LAMINATE] = PREFIX "laminate",
    [COPIES] = PREFIX "copies",
    [STRIPE_SIZE] = "striping_unit",
    [STRIPE_COUNT] = "striping_factor",
    [FIRST_OST] = "romio_lustre_start_iodevice",
};

bool hint_get(MPI_Info info, const char *key, hint_text text)
{
    int found = 0;

    if (info != MPI_INFO_NULL)
        PMPI_Info_get(info, key, MPI_MAX_INFO_VAL, text, &found);
    return found;
}

void hints_move(MPI_Info from, MPI_Info to, bool only_striping)
{
    hint_text text;

    for (enum hint hint = 0; hint < HINT_COUNT; hint++) {
        if (!hint_get(from, keys[hint], text))
            continue;
        if (hint >= STRIPE_SIZE || !only_striping)
            PMPI_Info_set(to, keys[hint], text);
        PMPI_Info_delete(from, keys[hint]);
    }
}

static bool is_unknown(const char *key)
{
    for (enum hint hint = 0; hint < HINT_COUNT; hint++)
        if (!strcmp(key, keys[hint]))
            return false;
    return starts_with(key, PREFIX);
}

void hints_warn_of_unknown(MPI_Info info)
{
    static atomic_bool warned;
    char key[MPI_MAX_INFO_KEY + 1];
    int count = 0;

    if (info != MPI_INFO_NULL)
        PMPI_Info_get_nkeys(info, &count);
    for (int i = 0; i < count; i++) {
        PMPI_Info_get_nthkey(info, i, key);
        if (is_unknown(key) && !atomic_exchange(&warned, true))
            log_warning("ignoring the unknown hint %s. The hints are %s, %s, %s, %s and %s.", key,
                        keys[FLUSH], keys[TIER], keys[CONSISTENCY], keys[LAMINATE], keys[COPIES]);
    }
}

static void apply_patterns(const char *path, struct open_plan *plan)
{
    struct settings *settings = &plan->settings;

    plan->bypass = pattern_list_matches_file(settings->exclude, path);
    if (pattern_list_matches_file(settings->scratch, path)) {
        settings->flush = FLUSH_OFF;
        settings->source.flush = SOURCE_HINT;
    } else if (*settings->include && !pattern_list_matches_file(settings->include, path)) {
        plan->bypass = true;
    }
}

/* As in ROMIO, a striping hint is ignored unless it is a number in the valid range. */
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
    const int64_t values[] = {settings->flush, settings->tier, settings->consistency, settings->laminate,
                              (int64_t)settings->copies};
    *value = values[hint];
    return 0;
}

int hints_plan(const struct team *team, const char *path, int mode, MPI_Info info, struct open_plan *plan)
{
    /* One maximum over the values and their negatives gives each value's range. */
    enum { ABSENT = -2, NEGATED = HINT_COUNT, MODE = 2 * HINT_COUNT, NEGATED_MODE, FAILED, BYPASS, VOTES };
    int64_t votes[VOTES] = {[MODE] = mode, [NEGATED_MODE] = -(int64_t)mode};
    hint_text text;
    int error = 0;
    const struct settings *settings = process_settings(&error);

    plan->stripes = (struct stripe_hints){.first_ost = -1};
    plan->bypass = false;
    if (settings)
        plan->settings = *settings;
    if (settings && team->rank == 0)
        apply_patterns(path, plan);
    for (enum hint hint = 0; hint < HINT_COUNT; hint++) {
        votes[hint] = ABSENT;
        if (!error && hint_get(info, keys[hint], text))
            error = apply_hint(hint, text, plan, &votes[hint]);
        /* Programs give striping hints on rank 0 alone, and its plan is the one that counts. */
        votes[NEGATED + hint] = votes[hint] == ABSENT && hint >= STRIPE_SIZE ? -INT64_MAX : -votes[hint];
    }
    votes[FAILED] = error != 0;
    votes[BYPASS] = plan->bypass;
    team_most(team, votes, VOTES);
    if (votes[FAILED])
        return team_agree(team, error);

    plan->bypass = votes[BYPASS];
    if (-votes[NEGATED_MODE] < votes[MODE])
        return explain(ERROR_NOT_SAME, "cannot open %s: its mode differs between ranks. Give all the same.",
                       path);
    for (enum hint hint = 0; hint < HINT_COUNT; hint++) {
        if (-votes[NEGATED + hint] < votes[hint])
            return explain(
                ERROR_NOT_SAME,
                "cannot open %s: the hint %s differs between ranks. Give all ranks the same value.", path,
                keys[hint]);
    }
    return 0;
}

static void report_number(MPI_Info info, enum hint hint, int64_t number)
{
    char text[24];

    snprintf(text, sizeof text, "%lld", (long long)number);
    PMPI_Info_set(info, keys[hint], text);
}

void hints_report(MPI_Info info, const struct file_options *options, struct stripe_hints stripes)
{
    PMPI_Info_set(info, keys[FLUSH], flush_mode_name(options->flush));
    PMPI_Info_set(info, keys[TIER], tier_name(options->tier));
    PMPI_Info_set(info, keys[CONSISTENCY], consistency_name(options->consistency));
    PMPI_Info_set(info, keys[LAMINATE], options->laminate ? "true" : "false");
    report_number(info, COPIES, options->copies);
    if (stripes.size > 0) {
        report_number(info, STRIPE_SIZE, (int64_t)stripes.size);
        report_number(info, STRIPE_COUNT, stripes.count);
        report_number(info, FIRST_OST, stripes.first_ost);
    }
}
