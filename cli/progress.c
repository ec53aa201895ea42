#include "cli/progress.h"

#include "common/value.h"

#include <errno.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define REDRAW_SECONDS 0.2
#define WIPE_LINE "\r\033[K"

struct progress progress_begin(const char *label)
{
    return (struct progress){.label = label, .visible = isatty(STDERR_FILENO), .last_time = seconds_now()};
}

void progress_update(struct progress *progress, uint64_t done, uint64_t total)
{
    double elapsed = progress->visible ? seconds_now() - progress->last_time : 0;

    if (elapsed < REDRAW_SECONDS || total == 0 || done > total)
        return;

    double rate = done > progress->last_done ? (double)(done - progress->last_done) / elapsed : 0;

    progress->rate = progress->rate > 0 ? 0.9 * progress->rate + 0.1 * rate : rate;
    progress->last_time += elapsed;
    progress->last_done = done;
    progress->drawn = true;
    fprintf(stderr, WIPE_LINE "%s: %s of %s (%.0f%%)", progress->label, size_text(done).text,
            size_text(total).text, 100.0 * (double)done / (double)total);
    if (progress->rate >= 1)
        fprintf(stderr, ", %s/s, %s left", size_text((uint64_t)progress->rate).text,
                duration_text((double)(total - done) / progress->rate).text);
}

void progress_end(struct progress *progress)
{
    if (progress->drawn)
        fputs(WIPE_LINE, stderr);
    progress->drawn = false;
}
