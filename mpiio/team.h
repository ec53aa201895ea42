/* The ranks that make a collective call together. A team of one sends nothing, so any number of threads may
 * use MPI_COMM_SELF for it at once. */
#pragma once

#include "mpiio/interface.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct team {
    MPI_Comm comm;
    int rank;
    int size;
};

struct team team_of(MPI_Comm comm);

/* All of these are collective. */

/* Gives every rank the error, and the explanation, of the lowest rank that has one. */
int team_agree(const struct team *team, int error);

/* Replaces each value with its maximum over the ranks. */
void team_most(const struct team *team, int64_t *values, int count);

/* From rank 0. */
void team_broadcast(const struct team *team, void *bytes, size_t length);

/* Whether every rank gives the same value, which is above INT64_MIN. */
bool team_all_have(const struct team *team, int64_t value);
