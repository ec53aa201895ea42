/* Opens a file as PnetCDF does before MPI_File_open, from a function of the same name, and prints its start.
 */
#include <fcntl.h>
#include <unistd.h>

__attribute__((visibility("default"), noinline)) int ncmpi_inq_file_format(const char *path);

int ncmpi_inq_file_format(const char *path)
{
    char start[8];
    int fd = open(path, O_RDONLY, 0400);

    return read(fd, start, sizeof start) != sizeof start || write(STDOUT_FILENO, start, sizeof start) < 0 ||
           close(fd) != 0;
}

int main(int argc, char **argv)
{
    return argc != 2 || ncmpi_inq_file_format(argv[1]);
}
