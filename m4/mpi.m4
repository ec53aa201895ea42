# Finds the MPICH to build against. Sets MPI_CFLAGS and MPI_LIBS.
AC_DEFUN([UNIVISTOR_MPI], [
PKG_CHECK_MODULES([MPI], [mpich])
])
