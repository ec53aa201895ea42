#include "recovery/report.h"

#include "common/value.h"

#define RANGES_NAMED 16

struct gaps {
    FILE *out;
    unsigned count;
};

static int name_gap(void *arg, const struct extent *piece)
{
    struct gaps *gaps = arg;

    if (piece->stamp == 0 && gaps->count++ < RANGES_NAMED)
        fprintf(gaps->out, " %ju-%ju,", (uintmax_t)piece->offset, (uintmax_t)extent_end(piece));
    return 0;
}

/* What a lost node wrote is not known, only what the others did not. */
static void tell_of_loss(const struct planned_file *file, const char *host, FILE *out)
{
    struct gaps gaps = {out, 0};

    fprintf(out, "NOT WHOLE %s: what %s held of it is lost or damaged. It may lack bytes",
            file->decision.path, host);
    extent_map_walk(file->newest, (struct range){0, file->size}, name_gap, &gaps);
    if (gaps.count > RANGES_NAMED)
        fprintf(out, " %u more ranges,", gaps.count - RANGES_NAMED);
    fprintf(out, " all from %ju on, and what that node %s.\n", (uintmax_t)file->size,
            file->flawed_part >= 0 ? "overwrote" : "wrote");
}

static void tell_of_damage(const struct planned_file *file, const struct part *parts, FILE *out)
{
    for (size_t i = 0; i < file->holder_count; i++) {
        const struct replay *replay = plan_replay_of(file, &parts[file->holders[i]]);

        if (replay && !range_is_empty(replay->damage))
            fprintf(out, "NOT WHOLE %s: bytes between %ju and %ju are damaged in the cache.\n",
                    file->decision.path, (uintmax_t)replay->damage.start, (uintmax_t)replay->damage.end);
    }
}

bool report_file(const struct planned_file *file, const struct part *parts, const char *flawed_host,
                 FILE *out)
{
    const struct decision *decision = &file->decision;
    const struct decision_facts *facts = &decision->facts;
    const bool is_saved = facts->fate == FATE_BESIDE && facts->size > 0;

    if (facts->fate != FATE_DROPPED && facts->presence == FILE_IS_MISSING && !facts->is_whole &&
        flawed_host && !is_saved) {
        fprintf(out, "NOT WHOLE %s: it is no longer there, and what %s held of it is lost.\n", decision->path,
                flawed_host);
        return true;
    }
    /* Without its mark and with nothing to save, it was flushed or deleted. */
    if (facts->fate == FATE_DROPPED || (facts->presence != FILE_IS_THERE && !is_saved))
        return false;
    if (!facts->is_whole)
        tell_of_damage(file, parts, out);
    if (!facts->is_whole && flawed_host && plan_replay_progress(file, parts).has_all_synced)
        fprintf(out,
                "NOT WHOLE %s: it was open for writing. It has all that was synced, but may lack what %s "
                "took after that.\n",
                decision->path, flawed_host);
    else if (!facts->is_whole && flawed_host)
        tell_of_loss(file, flawed_host, out);
    if (is_saved)
        fprintf(out, "%s %s. What the cache held of it is in %s.\n", decision->path,
                facts->presence == FILE_IS_MISSING ? "is no longer there"
                : facts->presence == FILE_IS_THERE ? "was changed by something else, and is left as it is"
                                                   : "has lost its mark, and is left as it is",
                decision->saved);
    else if (facts->is_whole && facts->fate == FATE_IN_PLACE)
        fprintf(out, "finished %s (%s)%s\n", decision->path, size_text(facts->size).text,
                file->noted.closed ? "" : ", which was never closed");
    return !facts->is_whole || (is_saved && facts->presence != FILE_IS_MISSING);
}
