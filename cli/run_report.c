#include "cli/run_report.h"

#include "cli/connection.h"
#include "cli/report_page.h"
#include "common/clock.h"
#include "common/fatal.h"
#include "common/log.h"

#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>

#define LEAST_PAUSE_SECONDS 0.025
/* The pause is at least this many times the processor time that the last sample cost here, so that many files
 * or servers are sampled less often. Elapsed time would not do: one sample
 * that had to wait for a core would leave seconds unseen. */
#define PAUSE_FOR_EACH_SECOND 100
#define PAUSE_FOR_EACH_RUN_SECOND 0.001
#define LAST_SAMPLE_SECONDS 3

/* A report is never freed: servers that do not answer may hold its thread until the process ends. */
struct run_report {
    const char *path;
    struct settings settings;
    struct run_facts run;
    double began;
    bool is_sampling;
    pthread_t thread;
    sem_t stop;
    pthread_mutex_t lock; /* It protects the timeline. */
    struct timeline *timeline;
};

static int cannot_write(const char *path)
{
    return explain(-errno, "cannot write the report %s: %s. Give --report another path.", path,
                   strerror(errno));
}

int run_report_open(const char *path, struct run_report **report)
{
    FILE *out = fopen(path, "ae");

    if (!out || fclose(out) != 0)
        return cannot_write(path);
    const struct run_report made = {.path = path,
                                    .began = seconds_now(),
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .timeline = timeline_create()};
    *report = must_copy(&made, sizeof made);
    return 0;
}

static double thread_seconds(void)
{
    struct timespec used;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}

static void *sample(void *arg)
{
    struct run_report *report = arg;
    struct client *client;
    json_t *status;

    if (try_instance(&report->settings, &client) != 0)
        return NULL;
    for (bool is_last = false;;) {
        const double asked = seconds_now() - report->began;
        const double used = thread_seconds();

        if (fetch_status(client, true, &status) != 0)
            break;
        pthread_mutex_lock(&report->lock);
        timeline_add(report->timeline, asked, status);
        pthread_mutex_unlock(&report->lock);
        if (is_last)
            break;
        const double pause = fmax(PAUSE_FOR_EACH_SECOND * (thread_seconds() - used),
                                  fmax(PAUSE_FOR_EACH_RUN_SECOND * asked, LEAST_PAUSE_SECONDS));
        const struct timespec until = deadline_in(pause);
        is_last = sem_timedwait(&report->stop, &until) == 0;
    }
    client_disconnect(client);
    return NULL;
}

void run_report_begin(struct run_report *report, const struct settings *settings)
{
    sigset_t all;
    sigset_t before;

    if (!report)
        return;
    report->settings = *settings;
    sem_init(&report->stop, 0, 0);
    /* Signals are for the main thread, which passes them on to the program. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    report->is_sampling = pthread_create(&report->thread, NULL, sample, report) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void run_report_note_program_end(struct run_report *report, int status)
{
    if (!report)
        return;
    report->run.program_status = status;
    report->run.program_seconds = seconds_now() - report->began;
}

void run_report_note_recovery(struct run_report *report)
{
    if (report)
        report->run.was_recovered = true;
}

void run_report_stop_sampling(struct run_report *report)
{
    const struct timespec until = deadline_in(LAST_SAMPLE_SECONDS);

    if (!report || !report->is_sampling)
        return;
    report->is_sampling = false;
    sem_post(&report->stop);
    if (pthread_timedjoin_np(report->thread, NULL, &until) != 0)
        pthread_detach(report->thread);
}

int run_report_finish(struct run_report *report, char **command, const char *failure)
{
    if (!report)
        return 0;
    run_report_stop_sampling(report);
    FILE *out = fopen(report->path, "we");
    if (!out)
        return cannot_write(report->path);
    pthread_mutex_lock(&report->lock);
    report->run.command = command;
    report->run.settings = &report->settings;
    report->run.seconds = seconds_now() - report->began;
    report->run.failure = failure;
    report_page_write(out, &report->run, report->timeline);
    pthread_mutex_unlock(&report->lock);
    const bool has_failed = ferror(out);
    return fclose(out) != 0 || has_failed ? cannot_write(report->path) : 0;
}
