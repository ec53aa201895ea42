/* Which of the three binary interfaces of MPI this code is compiled for. */
#pragma once

#include <mpi.h>

#if defined(MPI_ABI_VERSION) && !defined(MPICH)
#define INTERFACE_IS_MPICH 0
#define INTERFACE_IS_OPEN_MPI 0
#elif defined(OPEN_MPI)
#define INTERFACE_IS_MPICH 0
#define INTERFACE_IS_OPEN_MPI 1
#else
#define INTERFACE_IS_MPICH 1
#define INTERFACE_IS_OPEN_MPI 0
#endif
