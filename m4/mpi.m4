# Finds the MPIs to build for. The first builds the servers, the tests and the benchmarks: MPI_CFLAGS, MPI_LIBS,
# MPI_INTERFACE, and SERVER_MPIEXEC. The first of each binary interface builds that front of pmpi/: MPICH_CFLAGS,
# OPENMPI_CFLAGS and ABI_CFLAGS, with the conditionals HAVE_MPICH and so on.
AC_DEFUN([UNIVISTOR_MPI], [
AC_ARG_WITH([mpi],
    [AS_HELP_STRING([--with-mpi=MPICC,...],
        [the compiler wrappers of the MPIs to serve; the first builds the servers @<:@those in PATH@:>@])])
AC_ARG_VAR([MPI_CFLAGS], [compiler flags of the first MPI, in place of a wrapper])
AC_ARG_VAR([MPI_LIBS], [linker flags of the first MPI, in place of a wrapper])

# univistor_take_mpi NAME CFLAGS LIBS
univistor_take_mpi() {
    AC_MSG_CHECKING([the interface of $[]1])
    facts=$(printf '%s\n' '@%:@include <mpi.h>' '@%:@if defined MPI_ABI_VERSION && !defined MPICH' '@abi' \
        '@%:@elif defined OPEN_MPI' '@openmpi' '@%:@elif defined MPICH' '@mpich' '@%:@endif' |
        $CC $CPPFLAGS $[]2 -E - 2>&AS_MESSAGE_LOG_FD)
    interface=$(echo "$facts" | sed -n 's/^@//p')
    AC_MSG_RESULT([${interface:-unknown}])
    case $interface in
    mpich)
        test -n "$have_mpich" || MPICH_CFLAGS=$[]2
        have_mpich=yes
        folder=$(echo "$facts" | sed -n 's|^@%:@ 1 "\(.*\)/mpi\.h".*|\1|p' | head -n 1)
        if grep -q 'define MPICH_VERSION "4\.0' "$folder/mpi.h"; then MPI_INCLUDE_DIR=$folder; fi
        ;;
    openmpi) test -n "$have_openmpi" || OPENMPI_CFLAGS=$[]2; have_openmpi=yes ;;
    abi) test -n "$have_abi" || ABI_CFLAGS=$[]2; have_abi=yes ;;
    *) AC_MSG_ERROR([$[]1 gives no mpi.h of Open MPI, of the MPICH family or of the standard ABI]) ;;
    esac
    test -n "$MPI_INTERFACE" || { MPI_INTERFACE=$interface MPI_CFLAGS=$[]2 MPI_LIBS=$[]3; }
}

# univistor_take_wrapper MPICC: only its flags are used. Cray's wrapper shows none, and has to be CC itself.
univistor_take_wrapper() {
    wrapper=$(command -v "$[]1") || AC_MSG_ERROR([there is no $[]1: load the MPI's module, or give its path to --with-mpi])
    shown=$("$wrapper" -show 2>&AS_MESSAGE_LOG_FD) || test "$[]1" = "$CC" ||
        AC_MSG_ERROR([$[]1 -show fails: give CC=$[]1 too, or set MPI_CFLAGS and MPI_LIBS])
    cflags= libs= for_linker=
    for word in $(echo "$shown" | tr -d '"'); do
        case $for_linker$word in
        -Xlinker) for_linker=-Wl, && continue ;;
        -I/usr/include) ;;
        -I*) cflags="$cflags -isystem ${word@%:@-I}" ;;
        -D*) cflags="$cflags $word" ;;
        -L/usr/lib*) libs="$libs $word" ;;
        -L*) libs="$libs $word -Wl,-rpath,${word@%:@-L}" ;;
        -l* | -Wl,* | -pthread) libs="$libs $for_linker$word" ;;
        esac
        for_linker=
    done
    test -n "$MPI_INTERFACE" || SERVER_MPIEXEC=$(echo "$wrapper" | sed 's|mpicc\(_abi\)*\(@<:@^/@:>@*\)$|mpiexec\2|')
    univistor_take_mpi "$[]1" "$cflags" "$libs"
}

test -z "$MPI_CFLAGS$MPI_LIBS" || univistor_take_mpi MPI_CFLAGS "$MPI_CFLAGS" "$MPI_LIBS"
AS_CASE([$with_mpi], ['' | yes], [
    with_mpi=
    for name in mpicc mpicc.mpich mpicc.openmpi mpicc_abi; do
        if command -v $name >/dev/null; then with_mpi=$with_mpi,$name; fi
    done], [no], [with_mpi=])
for name in $(echo "$with_mpi" | tr , ' '); do univistor_take_wrapper "$name"; done
test -n "$MPI_INTERFACE" || AC_MSG_ERROR([there is no mpicc: load an MPI's module, or name its wrapper with --with-mpi])
case $SERVER_MPIEXEC in *mpiexec*) ;; *) SERVER_MPIEXEC=mpiexec ;; esac

AC_SUBST([MPI_INTERFACE])
AC_SUBST([SERVER_MPIEXEC])
AC_SUBST([MPICH_CFLAGS])
AC_SUBST([OPENMPI_CFLAGS])
AC_SUBST([ABI_CFLAGS])
AM_CONDITIONAL([HAVE_MPICH], [test -n "$have_mpich"])
AM_CONDITIONAL([HAVE_OPENMPI], [test -n "$have_openmpi"])
AM_CONDITIONAL([HAVE_ABI], [test -n "$have_abi"])
])

# Finds the source from which the preloaded ROMIO is built. Sets MPICH_SOURCE, MPI_INCLUDE_DIR,
# ROMIO_FILE_SYSTEMS and the conditional HAVE_ROMIO.
AC_DEFUN([UNIVISTOR_ROMIO], [
AC_ARG_WITH([mpich-source],
    [AS_HELP_STRING([--with-mpich-source=DIR], [the unpacked source of MPICH 4.0.x, for the ADIO driver])],
    [], [with_mpich_source=no])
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
    test -n "$MPI_INCLUDE_DIR" ||
        AC_MSG_ERROR([--with-mpich-source is for MPICH 4.0.x, which --with-mpi does not name; others need no source])
])
AC_SUBST([MPICH_SOURCE])
AC_SUBST([MPI_INCLUDE_DIR])
AC_SUBST([ROMIO_FILE_SYSTEMS])
AM_CONDITIONAL([HAVE_ROMIO], [test -n "$MPICH_SOURCE"])
])
