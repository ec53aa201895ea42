AC_INIT([UniviStor], [0.1.0], [], [univistor])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])
AC_PROG_CC
AM_PROG_AR
AM_CONDITIONAL([CAN_RUN_PROGRAMS], [test "$cross_compiling" != yes])
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG
AC_ARG_VAR([WERROR], [-Werror, to make warnings in our own code errors])

PKG_CHECK_MODULES([UV], [libuv])
PKG_CHECK_MODULES([JANSSON], [jansson])
PKG_CHECK_MODULES([HWLOC], [hwloc])
PKG_CHECK_MODULES([NUMA], [numa])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [], [AC_MSG_WARN([no cmocka: make check will not build])])
AC_CHECK_HEADERS([uthash.h xxhash.h leveldb/c.h nettle/umac.h], [], [AC_MSG_ERROR([$ac_header is missing: run scripts/setup])])

UNIVISTOR_MPI
UNIVISTOR_ROMIO
PKG_CHECK_MODULES([HDF5], [hdf5-$MPI_INTERFACE], [], [AC_MSG_WARN([no parallel HDF5: the I/O kernels will not build])])
AM_CONDITIONAL([HAVE_HDF5], [test -n "$HDF5_LIBS"])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
