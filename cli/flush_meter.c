#include "cli/flush_meter.h"

#include "cli/connection.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "common/range.h"

#include <time.h>
#include <unistd.h>

static bool finishes_soon(struct flush_meter *meter)
{
    const struct timespec until = deadline_in(0.25);

    return sem_timedwait(&meter->finished, &until) == 0;
}

static void *show_progress(void *argument)
{
    struct flush_meter *meter = argument;
    struct progress progress = progress_begin("Flushing");
    struct client *client = NULL;
    uint64_t before = 0;
    uint64_t total = 0;
    json_t *status;

    if (try_instance(meter->settings, &client) != 0)
        return NULL;
    while (fetch_status(client, false, &status) == 0) {
        const json_t *totals = json_object_get(status, "totals");
        const uint64_t flushed = json_count(totals, "flushed_bytes");
        const uint64_t dirty = json_count(totals, "dirty_bytes");

        if (total == 0) {
            before = flushed;
            total = dirty;
        }
        /* A file counts as dirty in full until its flush ends, so some of the total may have been flushed
         * before the first look. What is still dirty then is the better bound on what is left. */
        const uint64_t left = min_u64(total - min_u64(flushed - before, total), dirty);

        progress_update(&progress, total - left, total);
        json_decref(status);
        if (finishes_soon(meter))
            break;
    }
    progress_end(&progress);
    client_disconnect(client);
    return NULL;
}

void flush_meter_start(struct flush_meter *meter, const struct settings *settings)
{
    meter->settings = settings;
    sem_init(&meter->finished, 0, 0);
    meter->running = isatty(STDERR_FILENO) && pthread_create(&meter->thread, NULL, show_progress, meter) == 0;
}

void flush_meter_stop(struct flush_meter *meter)
{
    sem_post(&meter->finished);
    if (meter->running)
        pthread_join(meter->thread, NULL);
    sem_destroy(&meter->finished);
}
