/* MPI-IO for any MPI, through its profiling interface. Each call looks its handle up, and goes to mpiio/ if
 * the file is cached, or else to the MPI's own I/O.
 *
 * Programs seldom check for errors, so a call that may decide where bytes go is refused only where the MPI's
 * own I/O refuses it. */
#pragma once

#include "mpiio/file.h"

/* The shared pointer counts bytes of the view. */
struct cached_handle {
    struct open_file file;
    MPI_File handle;
    MPI_Info hints; /* The program's, over those of ROMIO's hints file. */
    char representation[MPI_MAX_DATAREP_STRING];
    bool is_external32;

    /* ROMIO's hints on when the ranks meet, as they have agreed them. */
    bool writes_alone;
    bool reads_alone;
    bool syncs_together;

    bool is_split; /* Between the two halves of a split collective call. */
    bool meets_at_end;
    MPI_Status split_status;
    char path[];
};
