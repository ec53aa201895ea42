// cxx_io PATH: MPI 2's C++ bindings, with an error handler that throws. Each rank writes its number.
#include <mpi.h>

int main(int argc, char **argv)
{
    MPI::Init(argc, argv);
    const char digit = static_cast<char>('0' + MPI::COMM_WORLD.Get_rank());
    MPI::File file =
        MPI::File::Open(MPI::COMM_WORLD, argv[1], MPI::MODE_CREATE | MPI::MODE_WRONLY, MPI::INFO_NULL);
    int caught = 0;
    char byte;

    file.Write_ordered(&digit, 1, MPI::CHAR);
    file.Set_errhandler(MPI::ERRORS_THROW_EXCEPTIONS);
    try {
        file.Read(&byte, 1, MPI::CHAR);
    } catch (MPI::Exception &error) {
        caught = error.Get_error_class();
    }
    file.Close();
    MPI::Finalize();
    return caught != MPI::ERR_ACCESS;
}
