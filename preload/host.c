#include "preload/host.h"

#include "common/log.h"
#include "common/settings.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define ROMIO_PART "univistor/libunivistor-romio.so"

/* Every MPI defines it, and profilers define only its MPI_ form. */
#define LANDMARK "PMPI_Get_version"

/* The largest MPI_MAX_LIBRARY_VERSION_STRING of any MPI. */
enum { VERSION_MAX = 8192 };

void host_warn(const char *what, const char *why)
{
    static const char *const names[] = {"PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"};
    const char *rank = NULL;

    for (size_t i = 0; !rank && i < sizeof names / sizeof *names; i++)
        rank = getenv(names[i]);
    if (!rank || !strcmp(rank, "0"))
        log_warning("%s\n           %s", what, why);
}

static const char *file_of(const void *symbol)
{
    Dl_info place;

    return symbol && dladdr(symbol, &place) ? place.dli_fname : NULL;
}

struct search {
    size_t skip;
    char name[PATH_MAX];
};

static int name_object(struct dl_phdr_info *object, size_t size, void *argument)
{
    struct search *search = argument;

    (void)size;
    if (search->skip-- > 0)
        return 0;
    snprintf(search->name, sizeof search->name, "%s", object->dlpi_name);
    return 1;
}

/* One object at a time, since dlopen inside the loader's walk can deadlock with another thread's. */
static void *find_private_landmark(void)
{
    void *landmark = NULL;

    for (size_t i = 0; !landmark; i++) {
        struct search search = {.skip = i};
        if (!dl_iterate_phdr(name_object, &search))
            break;
        void *object = dlopen(search.name, RTLD_LAZY | RTLD_NOLOAD);
        if (object) {
            landmark = dlsym(object, LANDMARK);
            dlclose(object);
        }
    }
    return landmark;
}

void *host_find_mpi(void)
{
    void *landmark = dlsym(RTLD_NEXT, LANDMARK);
    const char *file = file_of(landmark ? landmark : find_private_landmark());

    return file ? dlopen(file, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

void *host_profiler_symbol(void *mpi, const char *name)
{
    void *next = dlsym(RTLD_NEXT, name);

    return next == dlsym(mpi, name) ? NULL : next;
}

/* Says what the library is, and whether it has the binary interface of MPICH. */
static bool is_mpich(void *mpi, char *version)
{
    int (*get_version)(char *, int *) = (int (*)(char *, int *))dlsym(mpi, "PMPI_Get_library_version");
    int length = 0;

    if (!get_version || get_version(version, &length) != 0)
        snprintf(version, VERSION_MAX, "an MPI older than 3.0");
    version[strcspn(version, "\n,")] = '\0';
    /* libmpi_abi has MPICH's version text, but other handles. */
    return strstr(version, "PICH") && !strstr(file_of(dlsym(mpi, LANDMARK)), "libmpi_abi");
}

static bool is_initialized(void *mpi)
{
    int (*initialized)(int *) = (int (*)(int *))dlsym(mpi, "PMPI_Initialized");
    int flag = 0;

    return initialized && initialized(&flag) == 0 && flag;
}

static void *refuse(const char *version, const char *why)
{
    char what[512];

    snprintf(what, sizeof what, "this program does plain I/O, without the cache. Its MPI is \"%.200s\".",
             version);
    if (driver_is_forced()) {
        host_warn(what, why);
        /* The MPI library's own ROMIO would fail every open if it were told to use a driver that it does not
         * have. */
        unsetenv("ROMIO_FSTYPE_FORCE");
    }
    return NULL;
}

void *host_load_romio(void *mpi)
{
    char version[VERSION_MAX] = "";
    char path[PATH_MAX];

    if (!is_mpich(mpi, version))
        return refuse(version, "UniviStor needs MPICH 4.0 or later, as libmpich.so.12 or libmpi.so.12.");
    if (!is_initialized(mpi))
        return refuse(version, "UniviStor needs MPI_Init, and this program has only MPI sessions.");

    /* The ROMIO part names no MPI library, and finds its functions in the global scope. */
    dlopen(file_of(dlsym(mpi, LANDMARK)), RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);

    const char *self = file_of((void *)host_load_romio);
    if (!self || !realpath(self, path))
        return refuse(version, "The folder of libunivistor.so is gone. Give LD_PRELOAD its absolute path.");
    char *name = strrchr(path, '/') + 1;
    snprintf(name, sizeof path - (size_t)(name - path), ROMIO_PART);

    void *romio = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void (*load)(void *) = romio ? (void (*)(void *))dlsym(romio, "univistor_romio_load") : NULL;
    if (!load)
        return refuse(version, dlerror());
    load(mpi);
    return romio;
}
