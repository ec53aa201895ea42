#include "cli/advice.h"

#include "cli/output.h"
#include "common/range.h"
#include "common/value.h"

#define NOTICEABLE_SECONDS 1
#define RISKY_LAG_SECONDS 10
#define MANY_FILES 1000
#define SMALL_FILE (64 * KIB)

#define ADVISE(list, ...) json_array_append_new(list, json_sprintf(__VA_ARGS__))

static uint64_t written_from(const json_t *totals, enum tier first)
{
    uint64_t bytes = 0;

    for (enum tier tier = first; tier < TIER_COUNT; tier++)
        bytes += json_count(json_object_get(totals, "written_bytes"), tier_name(tier));
    return bytes;
}

static void advise_on_reach(json_t *list, const struct settings *settings, const json_t *status)
{
    const json_t *totals = json_object_get(status, "totals");
    const uint64_t opens = json_count(totals, "opens");
    const uint64_t written = written_from(totals, TIER_DRAM);
    json_t *file;
    size_t i;

    if (opens == 0 && json_count(json_object_get(status, "drafts"), "made") == 0)
        ADVISE(list, "The job never used the cache. Run \"univistor doctor PROGRAM\" to learn why.");
    json_array_foreach (json_object_get(status, "bypassed"), i, file) {
        if (!*json_member_text(file, "demoted_by")) {
            ADVISE(list, "Large files, such as %s, were written past the cache. Name them with --posix.",
                   json_member_text(file, "path"));
            break;
        }
    }
    if (opens >= MANY_FILES && written > 0 && written / opens < SMALL_FILE && !settings->defer[0])
        ADVISE(list,
               "The job opened %ju files and wrote little to each. If they are new, name their folder with "
               "--defer, so that creating them does not wait for the file system.",
               (uintmax_t)opens);
}

static void advise_on_room(json_t *list, const struct settings *settings, const struct timeline *timeline)
{
    const json_t *totals = json_object_get(timeline->status, "totals");
    const uint64_t spilled = written_from(totals, settings->tier + 1);
    const double waited = json_seconds(totals, "waited_seconds");

    if (spilled > 0)
        ADVISE(list,
               "%s went to a slower tier. Raise --%s-size, which is for each node: up to %s were waiting "
               "for the disk on all nodes together.",
               size_text(spilled).text, tier_name(settings->tier),
               size_text(timeline_peak(timeline).dirty).text);
    if (waited >= NOTICEABLE_SECONDS)
        ADVISE(list,
               "Programs waited %s for the flush. Give the cache more room with --dram-size or --ssd-dir%s.",
               duration_text(waited).text, settings->max_lag > 0 ? ", or raise --max-lag" : "");
}

static void advise_on_disk(json_t *list, const struct settings *settings, const json_t *status,
                           double end_seconds)
{
    const json_t *totals = json_object_get(status, "totals");
    const double lag = json_seconds(totals, "peak_lag_seconds");

    if (json_count(totals, "late_files") + json_count(totals, "skipped_files") > 0 &&
        lag >= NOTICEABLE_SECONDS)
        ADVISE(list,
               "The disk did not keep up, and was up to %s behind. Write checkpoints less often, or bound "
               "that with --max-lag.",
               duration_text(lag).text);
    if (lag >= RISKY_LAG_SECONDS && settings->copies < 2 &&
        json_array_size(json_object_get(status, "servers")) > 1)
        ADVISE(list,
               "Closed files were on one node only for up to %s. With --copies 2 they outlive a lost node.",
               duration_text(lag).text);
    if (end_seconds >= NOTICEABLE_SECONDS)
        ADVISE(
            list,
            "The run waited %s for its last flush. If the batch job has more steps, put \"univistor start\" "
            "before the first and \"univistor stop\" after the last, so that they overlap the flush.",
            duration_text(end_seconds).text);
}

json_t *advice_for(const struct settings *settings, const struct timeline *timeline, double end_seconds)
{
    json_t *list = json_array();

    advise_on_reach(list, settings, timeline->status);
    advise_on_room(list, settings, timeline);
    advise_on_disk(list, settings, timeline->status, end_seconds);
    return list;
}
