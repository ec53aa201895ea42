/* MPI datatypes as patterns. Thread-safe. */
#pragma once

#include "mpiio/interface.h"
#include "mpiio/pattern.h"

/* Open MPI's Fortran bindings turn a handle that they do not know into zero. */
static inline bool datatype_is_given(MPI_Datatype type)
{
    return type && type != MPI_DATATYPE_NULL;
}

/* The pattern belongs to the type, and lasts until that is freed. NULL if memory runs out. */
const struct pattern *datatype_pattern(MPI_Datatype type);

/* The bytes of a file in external32 that one item covers. ROMIO gives it its native size, so a type that is
 * narrower there, such as long, leaves a gap at the end of each call. Open MPI's own I/O leaves none. */
uint64_t datatype_external_size(MPI_Datatype type);

/* A committed type with the same bytes that outlasts `type`, for `datatype_release`. */
MPI_Datatype datatype_copy(MPI_Datatype type);

/* Frees a handle unless it is a predefined type's. */
void datatype_release(MPI_Datatype *type);
