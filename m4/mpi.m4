# Finds the MPICH to build against. Sets MPI_CFLAGS and MPI_LIBS.
AC_DEFUN([UNIVISTOR_MPI], [
PKG_CHECK_MODULES([MPI], [mpich])
])

# Finds the source from which the preloaded ROMIO is built. Sets MPICH_SOURCE, MPI_INCLUDE_DIR,
# ROMIO_FILE_SYSTEMS and the conditional HAVE_ROMIO.
AC_DEFUN([UNIVISTOR_ROMIO], [
AC_ARG_WITH([mpich-source],
    [AS_HELP_STRING([--with-mpich-source=DIR], [the unpacked source of MPICH 4.0.x, for its ROMIO])],
    [], [with_mpich_source=no
         AC_MSG_WARN([no --with-mpich-source: the preloaded driver will not be built])])
AC_ARG_WITH([file-systems],
    [AS_HELP_STRING([--with-file-systems=LIST],
        [ROMIO's drivers for files that bypass the cache @<:@ufs+nfs+testfs, and lustre if found@:>@])],
    [ROMIO_FILE_SYSTEMS=$withval],
    [ROMIO_FILE_SYSTEMS=ufs+nfs+testfs
     AC_CHECK_HEADER([lustre/lustre_user.h], [ROMIO_FILE_SYSTEMS=$ROMIO_FILE_SYSTEMS+lustre])])

AS_IF([test "$with_mpich_source" != no], [
    test -f "$with_mpich_source/src/mpi/romio/configure" ||
        AC_MSG_ERROR([$with_mpich_source is not an unpacked release of MPICH: it has no src/mpi/romio/configure])
    MPICH_SOURCE=$(cd "$with_mpich_source" && pwd)
    MPI_INCLUDE_DIR=$(echo '@%:@include <mpi.h>' | $CC $MPI_CFLAGS -E - |
        sed -n 's|^@%:@ 1 "\(.*\)/mpi\.h".*|\1|p' | head -n 1)
    grep -q 'define MPICH_VERSION "4\.0' "$MPI_INCLUDE_DIR/mpi.h" ||
        AC_MSG_ERROR([build against the headers of MPICH 4.0.x; the result also runs over later versions])
])
AC_SUBST([MPICH_SOURCE])
AC_SUBST([MPI_INCLUDE_DIR])
AC_SUBST([ROMIO_FILE_SYSTEMS])
AM_CONDITIONAL([HAVE_ROMIO], [test -n "$MPICH_SOURCE"])
])
