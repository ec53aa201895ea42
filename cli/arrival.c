#include "cli/arrival.h"

#include "cli/output.h"
#include "cli/run_fate.h"
#include "client/fresh.h"
#include "common/clock.h"
#include "common/direct_calls.h"
#include "common/fatal.h"
#include "common/file_key.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>

#define FIRST_PAUSE 0.01
#define LONGEST_PAUSE 1.0
/* A run may take a mark off just before it ends, and this node may remember the mark for a while. */
#define CACHED_SECONDS 1.5

struct awaited_run {
    uint64_t id; /* 0 stands for all runs whose marks this release cannot read. */
    double asked_at;
    double ended_at; /* When it was first found to have ended; INFINITY until then. */
    bool was_found;
    bool was_told_of;
};

static struct sighting look_at_folder(const char *path)
{
    struct sighting seen = {.is_folder = true};
    char link[PATH_MAX];

    snprintf(link, sizeof link, "%s/" FOLDER_MARK, path);
    folder_renew(AT_FDCWD, link);
    seen.error = folder_mark_read(path, &seen.mark);
    return seen;
}

struct sighting arrival_look(const char *path)
{
    struct sighting seen = {0};

    for (struct looking looking = {.folder = AT_FDCWD, .path = path};;) {
        folder_renew(AT_FDCWD, path);

        const int fd = direct_open(AT_FDCWD, path, O_PATH, 0);

        if (fd == -ESTALE && look_again(&looking))
            continue;
        if (fd < 0)
            return (struct sighting){.error = fd};
        struct stat status;
        if (direct_fstat(fd, &status) == 0 && S_ISDIR(status.st_mode)) {
            close(fd);
            return look_at_folder(path);
        }
        if (traits_of(fd).coherence == CLOSE_TO_OPEN) /* NFS remembers attributes too. */
            file_renew(fd);
        seen.error = mark_read_with_flaw(fd, &seen.mark, &seen.flaw);
        /* Whoever reads the file next must not get it as it was before the mark came off. */
        if (seen.error == -ENODATA)
            file_renew_and_wait(fd);
        close(fd);
        if ((seen.error != -ESTALE && seen.error != -ENOENT) || !look_again(&looking))
            return seen;
    }
}

static struct awaited_run *find_run(const struct arrivals *arrivals, uint64_t id)
{
    for (size_t i = 0; i < arrivals->count; i++) {
        if (arrivals->runs[i].id == id)
            return &arrivals->runs[i];
    }
    return NULL;
}

static struct awaited_run *run_of(struct arrivals *arrivals, const struct sighting *sighting)
{
    const uint64_t id = sighting->error ? 0 : sighting->mark.run;

    if (!find_run(arrivals, id))
        APPEND(arrivals->runs, arrivals->count, (struct awaited_run){id, -INFINITY, INFINITY, false, false});
    return find_run(arrivals, id);
}

bool arrival_run_has_ended(const struct arrivals *arrivals, uint64_t run)
{
    const struct awaited_run *known = find_run(arrivals, run);

    return known && isfinite(known->ended_at);
}

bool arrival_is_expected(struct arrivals *arrivals, const struct sighting *sighting)
{
    const double now = seconds_now();

    return (sighting->error == 0 || sighting->error == -ERR_LATER_FORMAT) && now < arrivals->deadline &&
           now - CACHED_SECONDS < run_of(arrivals, sighting)->ended_at;
}

static void tell_of_wait(const struct settings *settings, const char *path, const struct sighting *sighting)
{
    fputs("univistor: waiting for ", stderr);
    print_name(stderr, path);
    if (sighting->error)
        fputs(", which a later release of UniviStor has yet to flush.\n", stderr);
    else
        fprintf(stderr,
                ", which instance '%s' has yet to flush.\n"
                "           %s does not tell whether that instance still runs. If it does not, this never "
                "ends.\n",
                sighting->mark.instance, settings->state_dir);
}

static void follow_run(struct arrivals *arrivals, const char *path, const struct sighting *sighting)
{
    struct awaited_run *run = run_of(arrivals, sighting);
    const double now = seconds_now();

    if (isfinite(run->ended_at) || now - run->asked_at < LONGEST_PAUSE)
        return;

    const enum run_fate fate = sighting->error ? RUN_IS_ABSENT : run_fate(arrivals->settings, run->id);

    run->asked_at = now;
    if (fate == RUN_IS_DEAD || (fate == RUN_IS_ABSENT && run->was_found)) {
        run->ended_at = now;
    } else if (fate == RUN_LIVES) {
        run->was_found = true;
    } else if (!run->was_told_of) {
        run->was_told_of = true;
        tell_of_wait(arrivals->settings, path, sighting);
    }
}

void arrival_await(struct arrivals *arrivals, const char *path)
{
    double pause = FIRST_PAUSE;

    for (struct sighting seen = arrival_look(path); arrival_is_expected(arrivals, &seen);
         seen = arrival_look(path)) {
        follow_run(arrivals, path, &seen);
        sleep_seconds(fmax(0, fmin(pause, arrivals->deadline - seconds_now())));
        pause = fmin(1.25 * pause, LONGEST_PAUSE);
    }
}

void arrivals_free(struct arrivals *arrivals)
{
    free(arrivals->runs);
}
