/* Looks at files' marks, and waits for them to come off. It works on any node that sees the files. */
#pragma once

#include "common/mark.h"
#include "common/settings.h"

/* What a path led to at one moment. */
struct sighting {
    int error; /* As `mark_read_with_flaw` gives it, or why the path could not be followed. */
    struct mark mark;
    enum flaw flaw;
    bool is_folder;
};

struct awaited_run;

struct arrivals {
    const struct settings *settings;
    double deadline; /* By `seconds_now`; INFINITY for none. */
    struct awaited_run *runs;
    size_t count;
};

struct sighting arrival_look(const char *path);

/* Whether waiting may still make the file whole. False once the deadline has passed. */
bool arrival_is_expected(struct arrivals *arrivals, const struct sighting *sighting);

/* Returns when `arrival_is_expected` turns false for whichever file `path` then names. If it cannot tell
 * whether a run lives, it says what it waits for, once for each run. */
void arrival_await(struct arrivals *arrivals, const char *path);

/* Whether the waiting has shown that run to be dead or finished. */
bool arrival_run_has_ended(const struct arrivals *arrivals, uint64_t run);

void arrivals_free(struct arrivals *arrivals);
