/* Empties a file as PnetCDF 1.12 does before MPI_File_open, from a function of the same name. */
#include <unistd.h>

__attribute__((visibility("default"), noinline)) int ncmpi_create(const char *path);

int ncmpi_create(const char *path)
{
    return truncate(path, 0) != 0;
}

int main(int argc, char **argv)
{
    return argc != 2 || ncmpi_create(argv[1]);
}
