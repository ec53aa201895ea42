/* MPI datatypes as patterns. Callers hold ROMIO's lock. */
#pragma once

#include "romio-adio/pattern.h"

#include <mpi.h>

/* MPICH's ABI puts the kind of a handle in its top bits, and the size of a basic type in its second byte. */
static inline bool datatype_is_basic(MPI_Datatype type)
{
    return (unsigned)type >> 24 == (unsigned)MPI_BYTE >> 24;
}

static inline uint64_t datatype_basic_size(MPI_Datatype type)
{
    return (unsigned)type >> 8 & 0xff;
}

/* The pattern belongs to the type, and lasts until that is freed. NULL if memory runs out. */
const struct pattern *datatype_pattern(MPI_Datatype type);

/* Frees a handle unless it is a predefined type's. */
void datatype_release(MPI_Datatype *type);
