#include "cli/progress.h"

#include "common/value.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define REDRAW_SECONDS 0.2
#define MEMORY_SECONDS 10.0
#define WIPE_LINE "\r\033[K"

struct progress progress_begin(const char *label)
{
    return (struct progress){.label = label, .visible = isatty(STDERR_FILENO), .last_time = seconds_now()};
}

/* The first bytes are left out of the rate: they reflect the start-up, or a burst that a rate limit allows
 * once. */
static double measure_rate(struct progress *progress, uint64_t done, double elapsed)
{
    const double kept = exp(-elapsed / MEMORY_SECONDS);

    if (progress->last_done == 0)
        return 0;
    progress->recent_bytes =
        kept * progress->recent_bytes + fmax((double)done - (double)progress->last_done, 0);
    progress->recent_seconds = kept * progress->recent_seconds + elapsed;
    return progress->recent_bytes / progress->recent_seconds;
}

/* Bytes arrive in blocks, so the estimate wavers. The time that is shown rises only for a real slowdown. */
static double steady_time_left(struct progress *progress, double estimate)
{
    const double shown = progress->seconds_left;

    if (estimate < shown || estimate > 1.5 * shown + 1 || shown == 0)
        progress->seconds_left = estimate;
    return progress->seconds_left;
}

void progress_update(struct progress *progress, uint64_t done, uint64_t total)
{
    double elapsed = progress->visible ? seconds_now() - progress->last_time : 0;

    if (elapsed < REDRAW_SECONDS || total == 0 || done > total)
        return;

    const double rate = measure_rate(progress, done, elapsed);

    progress->last_time += elapsed;
    progress->last_done = done;
    progress->drawn = true;
    fprintf(stderr, WIPE_LINE "%s: %s of %s (%.0f%%)", progress->label, size_text(done).text,
            size_text(total).text, 100.0 * (double)done / (double)total);
    if (rate >= 1)
        fprintf(stderr, ", %s/s, %s left", size_text((uint64_t)rate).text,
                duration_text(steady_time_left(progress, (double)(total - done) / rate)).text);
}

void progress_end(struct progress *progress)
{
    if (progress->drawn)
        fputs(WIPE_LINE, stderr);
    progress->drawn = false;
}
