/* What MPI's type constructors do to a pattern. This is arithmetic, and makes no MPI call. */
#pragma once

#include "mpiio/interface.h"
#include "mpiio/pattern.h"

/* The arguments that a type was made from. */
struct recipe {
    int combiner;
    bool large; /* Made by a constructor whose name ends in _c. */
    MPI_Count type_count;
    int64_t *numbers; /* The integers, the addresses, then the large counts. */
    MPI_Datatype *types;
};

/* Replaces `part`, the pattern of the one type in the recipe, with what the recipe makes of it. Not for a
 * struct, which has several types. */
void recipe_apply(struct pattern *part, const struct recipe *recipe);
