/* What an instance has done over time, from samples of its status. Its size is bounded, however long the run.
 * Pure. */
#pragma once

#include "common/settings.h"

#include <jansson.h>

#define TIMELINE_POINTS 1024
#define TIMELINE_FILES 500
#define TIMELINE_SPANS 64 /* Of each file. */

enum file_phase { PHASE_WRITING, PHASE_WAITING, PHASE_FLUSHING, PHASE_ON_DISK, PHASE_GONE };

/* The highest values of the samples since the point before. */
struct timeline_point {
    double seconds;
    uint64_t held[TIER_COUNT];
    uint64_t dirty;
};

/* It lasts until the next one begins. */
struct timeline_span {
    double seconds;
    enum file_phase phase;
};

struct timeline_file {
    char *path;
    uint64_t size;
    uint64_t seen_in; /* The number of the last sample that had it. */
    struct timeline_span spans[TIMELINE_SPANS];
    size_t span_count;
};

struct timeline {
    struct timeline_point points[TIMELINE_POINTS];
    size_t point_count;
    double point_seconds;                       /* Samples closer than this share a point. */
    struct timeline_file files[TIMELINE_FILES]; /* The first that were written. */
    size_t file_count;
    json_t *places; /* Of those, by their paths. */
    bool lacks_files;
    uint64_t samples;
    double seconds; /* Of the last sample, */
    json_t *status; /* and that sample. NULL before the first. */
};

struct timeline *timeline_create(void);

/* Takes over `status`, which has the list of files. `seconds` counts from the start of the run. */
void timeline_add(struct timeline *timeline, double seconds, json_t *status);

/* The highest values of all samples. */
struct timeline_point timeline_peak(const struct timeline *timeline);
