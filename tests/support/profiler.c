/* A PMPI profiler, as Darshan is one: it counts writes, and says how many at MPI_Finalize. */
#include <mpi.h>
#include <stdio.h>

static int writes;

int MPI_File_write_at(MPI_File file, MPI_Offset offset, const void *buffer, int count, MPI_Datatype type,
                      MPI_Status *status)
{
    writes++;
    return PMPI_File_write_at(file, offset, buffer, count, type, status);
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    writes = 0;
    return PMPI_Init_thread(argc, argv, required, provided);
}

int MPI_Finalize(void)
{
    printf("profiled %d writes\n", writes);
    return PMPI_Finalize();
}
