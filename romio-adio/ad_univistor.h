/* What the patched ROMIO calls outside the driver table. patch/apply copies this into ROMIO's headers. */
#ifndef AD_UNIVISTOR_H_INCLUDED
#define AD_UNIVISTOR_H_INCLUDED

#ifdef BUILD_MPI_ABI
#error "The UniviStor driver does not go into libmpi_abi. Configure MPICH without --enable-mpi-abi."
#endif

#define ADIO_UNIVISTOR 190
#define ADIOI_IS_UNIVISTOR(fd) ((fd)->file_system == ADIO_UNIVISTOR)

extern struct ADIOI_Fns_struct ADIO_UNIVISTOR_operations;

/* Whether the driver takes this name, and the name without a driver's prefix. Other colons stay. */
int ADIOI_UNIVISTOR_Selected(const char *filename);
const char *ADIOI_UNIVISTOR_Path(const char *filename);

/* Views. ROMIO's own routines list every block of a file type, and search that list from its start. */
void ADIOI_UNIVISTOR_Set_view(ADIO_File fd, ADIO_Offset disp, MPI_Datatype etype, MPI_Datatype filetype,
                              MPI_Info info, int *error_code);
ADIO_Offset ADIOI_UNIVISTOR_Position(ADIO_File fd);
ADIO_Offset ADIOI_UNIVISTOR_Eof_offset(ADIO_File fd);
ADIO_Offset ADIOI_UNIVISTOR_Byte_offset(ADIO_File fd, ADIO_Offset offset);

/* The shared pointer. ROMIO aborts the job if one of these fails, so they always succeed and leave their
 * error in the file. ADIOI_UNIVISTOR_Failure and every later read, write, sync and close return it. */
void ADIOI_UNIVISTOR_Get_shared_fp(ADIO_File fd, ADIO_Offset increment, ADIO_Offset *before, int *error_code);
void ADIOI_UNIVISTOR_Set_shared_fp(ADIO_File fd, ADIO_Offset offset, int *error_code);
int ADIOI_UNIVISTOR_Failure(ADIO_File fd);

/* Takes part, with no data, in a collective call whose arguments ROMIO refused on this rank. */
void ADIOI_UNIVISTOR_Abstain(ADIO_File fd, int writing);

/* The driver converts to external32 itself: ROMIO skips it in nonblocking calls, and loses read errors. */
#define ADIOI_CONVERTS_EXTERNAL32(fd) ((fd)->is_external32 && !ADIOI_IS_UNIVISTOR(fd))

/* Turns a count that the `int` of ROMIO 4.0 cannot hold into one item of a larger type. */
MPI_Datatype ADIOI_UNIVISTOR_Large_type(MPI_Count count, MPI_Datatype datatype);
#define ADIOI_FIT_COUNT(count, datatype)                                                                     \
    do {                                                                                                     \
        if ((count) > INT_MAX) {                                                                             \
            (datatype) = ADIOI_UNIVISTOR_Large_type(count, datatype);                                        \
            (count) = 1;                                                                                     \
        } else if ((count) < 0) {                                                                            \
            (count) = -1;                                                                                    \
        }                                                                                                    \
    } while (0)

/* Added to ROMIO, for files that bypass the cache: the driver that it would have chosen, by name alone. */
int ADIOI_Detect_fstype(const char *filename, int *error_code);
ADIOI_Fns *ADIOI_Fstype_operations(int fstype);

#endif
