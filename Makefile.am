ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -I$(top_srcdir) -D_GNU_SOURCE
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden -Wall -Wextra -Wshadow -Wstrict-prototypes \
	-Wmissing-prototypes -Wformat=2 -Wno-format-truncation $(WERROR)
AM_LDFLAGS = -pthread

# Each folder adds to these in its own module.am.
bin_PROGRAMS =
check_PROGRAMS =
noinst_PROGRAMS =
lib_LTLIBRARIES =
pkglib_LTLIBRARIES =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST =
TESTS =

include common/module.am
include common/settings.am
include protocol/module.am
include metadata/module.am
include store/module.am
include client/module.am
include flush/module.am
include flush/striping/module.am
include scheduler/module.am
include workflow/module.am
include recovery/module.am
include bridge/module.am
include server/module.am
include cli/module.am
include preload/module.am
include preload/capture/module.am
include preload/guard/module.am
include preload/defer/module.am
include mpiio/module.am
include romio-adio/module.am
include pmpi/module.am
include benchmarks/module.am
include benchmarks/kernels.am
include tests/module.am
include tests/world/module.am
include packaging/module.am
include scripts/module.am
