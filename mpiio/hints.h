/* A file's own settings: the patterns that its path matches, and its hints. */
#pragma once

#include "common/settings.h"
#include "common/stripe_hints.h"
#include "mpiio/team.h"

struct open_plan {
    struct settings settings;
    struct stripe_hints stripes;
    bool bypass; /* The file is not to be cached. */
};

/* The settings that one open file has of its own. Plain data that rank 0 sends to the others. */
struct file_options {
    enum flush_mode flush;
    enum tier tier;
    enum consistency consistency;
    bool laminate;
    int copies;
};

typedef char hint_text[MPI_MAX_INFO_VAL + 1];

/* Whether `info`, which may be MPI_INFO_NULL, has that key. */
bool hint_get(MPI_Info info, const char *key, hint_text text);

/* Collective. Lays the file's patterns and hints over the settings, and checks that the ranks have the same
 * hints and `mode`. `info` may be MPI_INFO_NULL. */
int hints_plan(const struct team *team, const char *path, int mode, MPI_Info info, struct open_plan *plan);

/* Warns of hints that it does not know, once in each process. Give it one rank's hints. */
void hints_warn_of_unknown(MPI_Info info);

/* Puts what is in force into `info`. */
void hints_report(MPI_Info info, const struct file_options *options, struct stripe_hints stripes);

/* Takes all hints that `hints_plan` reads out of `from`, and puts them, or only the striping hints, in `to`.
 */
void hints_move(MPI_Info from, MPI_Info to, bool only_striping);
