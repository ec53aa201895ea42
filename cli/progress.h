/* A line of progress, with the rate and the time left. It shows only when standard error is a terminal. */
#pragma once

#include "common/clock.h"

#include <stdbool.h>
#include <stdint.h>

struct progress {
    const char *label;
    bool visible;
    bool drawn;
    double last_time;
    uint64_t last_done;
    double recent_bytes; /* These two give the rate. What is older counts less in both. */
    double recent_seconds;
    double seconds_left; /* As last shown, or 0. */
};

struct progress progress_begin(const char *label);

/* Cheap enough to call for every block; redraws a few times a second. */
void progress_update(struct progress *progress, uint64_t done, uint64_t total);

/* Wipes the line. Call it before printing anything else; a later update draws it again. */
void progress_end(struct progress *progress);
