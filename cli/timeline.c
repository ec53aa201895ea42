#include "cli/timeline.h"

#include "cli/output.h"
#include "common/fatal.h"
#include "common/range.h"

#include <string.h>

struct timeline *timeline_create(void)
{
    struct timeline *timeline = NEW(struct timeline);

    timeline->places = must_have(json_object());
    return timeline;
}

static void raise_point(struct timeline_point *point, const struct timeline_point *other)
{
    for (enum tier tier = 0; tier < TIER_COUNT; tier++)
        point->held[tier] = max_u64(point->held[tier], other->held[tier]);
    point->dirty = max_u64(point->dirty, other->dirty);
}

static void add_point(struct timeline *timeline, const struct timeline_point *point)
{
    if (timeline->point_count == TIMELINE_POINTS) {
        timeline->point_seconds = 2 * point->seconds / TIMELINE_POINTS;
        timeline->point_count /= 2;
        for (size_t i = 0; i < timeline->point_count; i++) {
            timeline->points[i] = timeline->points[2 * i];
            raise_point(&timeline->points[i], &timeline->points[2 * i + 1]);
        }
    }
    const size_t count = timeline->point_count;
    if (count > 0 && point->seconds - timeline->points[count - 1].seconds < timeline->point_seconds)
        raise_point(&timeline->points[count - 1], point);
    else
        timeline->points[timeline->point_count++] = *point;
}

static enum file_phase phase_of(const json_t *file)
{
    const char *state = json_member_text(file, "state");

    if (strcmp(state, "WRITING") == 0)
        return PHASE_WRITING;
    if (strcmp(state, "FLUSHING") == 0)
        return PHASE_FLUSHING;
    return json_count(file, "dirty") > 0 ? PHASE_WAITING : PHASE_ON_DISK;
}

/* A file that is rewritten very often loses the span that is shortest. */
static void enter_phase(struct timeline_file *file, double seconds, enum file_phase phase)
{
    struct timeline_span *spans = file->spans;

    if (file->span_count > 0 && spans[file->span_count - 1].phase == phase)
        return;
    if (file->span_count == TIMELINE_SPANS) {
        size_t shortest = 1;

        for (size_t i = 2; i + 1 < TIMELINE_SPANS; i++) {
            if (spans[i + 1].seconds - spans[i].seconds <
                spans[shortest + 1].seconds - spans[shortest].seconds)
                shortest = i;
        }
        memmove(&spans[shortest], &spans[shortest + 1], (--file->span_count - shortest) * sizeof *spans);
    }
    spans[file->span_count++] = (struct timeline_span){seconds, phase};
}

static void add_file(struct timeline *timeline, const json_t *listed)
{
    const char *path = json_member_text(listed, "path");
    const json_t *place = json_object_get(timeline->places, path);
    const enum file_phase phase = phase_of(listed);

    /* A file that was written and flushed between two samples gets a row too. A file that was only read gets
     * none, and neither does an empty one, whose first open may still be under way. */
    if (!place && phase == PHASE_ON_DISK &&
        (strcmp(json_member_text(listed, "state"), "FLUSH_DONE") != 0 || json_count(listed, "size") == 0))
        return;
    if (!place && timeline->file_count == TIMELINE_FILES) {
        timeline->lacks_files = true;
        return;
    }
    struct timeline_file *file =
        &timeline->files[place ? (size_t)json_integer_value(place) : timeline->file_count];
    if (!place) {
        file->path = must_have(strdup(path));
        json_object_set_new(timeline->places, path, json_integer((json_int_t)timeline->file_count++));
    }
    file->size = json_count(listed, "size");
    file->seen_in = timeline->samples;
    enter_phase(file, timeline->seconds, phase);
}

void timeline_add(struct timeline *timeline, double seconds, json_t *status)
{
    struct timeline_point point = {.seconds = seconds,
                                   .dirty = json_count(json_object_get(status, "totals"), "dirty_bytes")};
    json_t *file;
    size_t index;

    timeline->samples++;
    timeline->seconds = seconds;
    json_array_foreach (json_object_get(status, "files"), index, file) {
        for (enum tier tier = 0; tier < TIER_COUNT; tier++)
            point.held[tier] += json_count(json_object_get(file, "bytes"), tier_name(tier));
        add_file(timeline, file);
    }
    /* A file that is on disk leaves the list when it is evicted, too. */
    for (struct timeline_file *known = timeline->files; known < timeline->files + timeline->file_count;
         known++) {
        if (known->seen_in != timeline->samples && known->spans[known->span_count - 1].phase != PHASE_ON_DISK)
            enter_phase(known, seconds, PHASE_GONE);
    }
    add_point(timeline, &point);
    json_object_del(status, "files");
    json_decref(timeline->status);
    timeline->status = status;
}

struct timeline_point timeline_peak(const struct timeline *timeline)
{
    struct timeline_point peak = {0};

    for (size_t i = 0; i < timeline->point_count; i++)
        raise_point(&peak, &timeline->points[i]);
    return peak;
}
