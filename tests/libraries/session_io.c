/* session_io PATH: a file on a session's communicator outlives MPI_Finalize, and ends up as 2 KiB of
 * pattern 1. */
#include "tests/programs/check.h"

int main(int argc, char **argv)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;

    REQUIRE(argc == 2);
    start_mpi(MPI_THREAD_SINGLE);
    MPI_OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    MPI_OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &group));
    MPI_OK(MPI_Comm_create_from_group(group, "own", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));

    MPI_File file = open_file(comm, argv[1], MPI_MODE_CREATE | MPI_MODE_RDWR);
    write_pattern(file, 1, 0, KIB);
    MPI_Finalize();
    write_pattern(file, 1, KIB, KIB);
    MPI_OK(MPI_File_close(&file));
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    return MPI_Session_finalize(&session);
}
