#include "preload/host.h"

#include "common/log.h"
#include "common/settings.h"
#include "common/text.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Every MPI defines it, and profilers define only its MPI_ form. */
#define LANDMARK "PMPI_Get_version"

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

/* This walks to one object at a time, since a dlopen inside the loader's walk can deadlock with another
 * thread's. */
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

static void read_version(struct host *host)
{
    int (*get_version)(char *, int *) = (int (*)(char *, int *))dlsym(host->mpi, "PMPI_Get_library_version");

    if (!get_version || get_version(host->version, &(int){0}) != 0)
        snprintf(host->version, sizeof host->version, "an MPI older than 3.0");
    host->version[strcspn(host->version, "\n,")] = '\0';
    for (char *tab = host->version; (tab = strchr(tab, '\t'));)
        *tab = ' ';
}

/* Returns the name of the MPI's binary interface, as the fronts of pmpi/ have it, or NULL if we serve no such
 * interface. */
static const char *interface_of(const struct host *host)
{
    /* The standard ABI's library has the version text of the MPI behind it, but other handles. */
    if (strstr(file_of(dlsym(host->mpi, LANDMARK)), "libmpi_abi"))
        return "abi";
    if (dlsym(host->mpi, "ompi_mpi_comm_world"))
        return "openmpi";
    return strstr(host->version, "PICH") || strstr(host->version, "Intel(R) MPI") ? "mpich" : NULL;
}

/* Our ROMIO is used only with MPICH 4.0. With any other series it would bring its old bugs to the files that
 * bypass the cache. */
static bool suits_adio(const struct host *host)
{
    static const char label[] = "MPICH Version:";
    static struct settings settings;
    const char *number = host->version + strlen(label);

    if (!starts_with(host->version, label) || strncmp(number + strspn(number, " "), "4.0", 3) != 0)
        return false;
    /* The front reports a bad setting. */
    return settings_load(&settings, false) != 0 || settings.adio;
}

/* Whether the front of that name is installed. */
static bool find_front(const char *kind, const char *interface, char path[PATH_MAX])
{
    const char *self = file_of((void *)find_front);

    if (!self || !realpath(self, path))
        return false;
    char *name = strrchr(path, '/') + 1;
    snprintf(name, PATH_MAX - (size_t)(name - path), "univistor/libunivistor-%s%s.so", kind, interface);
    return access(path, F_OK) == 0;
}

static void refuse(struct host *host, const char *why)
{
    snprintf(host->refusal, sizeof host->refusal, "%s", why);
}

void host_load_front(struct host *host, void *mpi)
{
    char path[PATH_MAX] = "";

    host->mpi = mpi;
    read_version(host);

    const char *interface = interface_of(host);
    if (!interface) {
        refuse(host, "UniviStor serves Open MPI, MPICH and its derivatives, and the standard ABI of MPI 5.");
        return;
    }
    host->is_adio = !strcmp(interface, "mpich") && suits_adio(host) && find_front("romio", "", path);
    if (!host->is_adio && !find_front("pmpi-", interface, path)) {
        refuse(host, *path
                         ? "This UniviStor was not built for it. Add its mpicc to `scripts/setup --with-mpi`."
                         : "The folder of libunivistor.so is gone. Give LD_PRELOAD its absolute path.");
        return;
    }
    /* A front names no MPI library, and finds its functions in the global scope. */
    dlopen(file_of(dlsym(mpi, LANDMARK)), RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
    host->front = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!host->front)
        refuse(host, dlerror());
}
