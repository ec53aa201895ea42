/* The library in LD_PRELOAD. It links no MPI and does nothing until a process calls MPI. Then it routes each
 * MPI_File function to our ROMIO, or to the MPI's own if we cannot serve that one. */
#include "common/settings.h"
#include "preload/host.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

/* All of these take at most six integers and pointers, and return one. On 64-bit Linux those travel in
 * registers, so one prototype forwards any of them, for any MPI. */
#define PARAMETERS intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e, intptr_t f
#define ARGUMENTS a, b, c, d, e, f
typedef intptr_t function(PARAMETERS);

enum { MPI_ERR_OTHER = 15 };

enum call {
#define CALL(name) CALL_##name,
#include "preload/calls.def"
#undef CALL
    CALL_COUNT
};

/* Each name has the "P" of its profiling form in front. */
static const char names[CALL_COUNT][40] = {
#define CALL(name) "P" #name,
#include "preload/calls.def"
#undef CALL
};

static struct {
    pthread_mutex_t lock;
    atomic_bool ready;
    void *mpi;
    void *romio;
    function *inner[CALL_COUNT]; /* Serves PMPI_name. */
    function *outer[CALL_COUNT]; /* Serves MPI_name: a profiler that comes after us, or else `inner`. */
} routes = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* A program that only probes for MPI, through weak symbols, finds ours. */
static intptr_t absent(PARAMETERS)
{
    (void)a, (void)b, (void)c, (void)d, (void)e, (void)f;
    return MPI_ERR_OTHER;
}

static function *next_or_own(void *mpi, const char *name)
{
    void *symbol = dlsym(RTLD_NEXT, name);

    if (!symbol && mpi)
        symbol = dlsym(mpi, name);
    return symbol ? (function *)symbol : absent;
}

/* A profiler that defines the PMPI_ names too, as Darshan does, finds the functions behind it with
 * RTLD_NEXT. From a place after ours, that leads past the cache and to another kind of MPI_File. */
static bool profiler_leads_past_us(void)
{
    for (enum call call = 0; call < CALL_COUNT; call++)
        if (host_profiler_symbol(routes.mpi, names[call]))
            return true;
    return false;
}

static void route_to_romio(void)
{
    bool chain = !profiler_leads_past_us();

    if (!chain)
        host_warn("a profiler that follows libunivistor.so in LD_PRELOAD will not see this program's MPI-IO.",
                  "Put the profiler first.");
    for (enum call call = 0; call < CALL_COUNT; call++) {
        function *own = (function *)dlsym(routes.romio, names[call]);
        function *profiler = chain ? (function *)host_profiler_symbol(routes.mpi, names[call] + 1) : NULL;
        routes.inner[call] = own ? own : absent;
        routes.outer[call] = profiler ? profiler : routes.inner[call];
    }
}

static void route_to_mpi(void)
{
    for (enum call call = 0; call < CALL_COUNT; call++) {
        routes.inner[call] = next_or_own(routes.mpi, names[call]);
        routes.outer[call] = next_or_own(routes.mpi, names[call] + 1);
    }
}

static void find_routes(void)
{
    pthread_mutex_lock(&routes.lock);
    if (!routes.ready) {
        routes.mpi = host_find_mpi();
        routes.romio = routes.mpi ? host_load_romio(routes.mpi) : NULL;
        if (routes.romio)
            route_to_romio();
        else
            route_to_mpi();
        routes.ready = routes.mpi != NULL;
    }
    pthread_mutex_unlock(&routes.lock);
}

static inline function *route(function *const *entry)
{
    if (__builtin_expect(!atomic_load_explicit(&routes.ready, memory_order_acquire), 0))
        find_routes();
    return *entry;
}

#define FORWARD(name, target)                                                                                \
    EXPORTED function name;                                                                                  \
    intptr_t name(PARAMETERS)                                                                                \
    {                                                                                                        \
        return (target)(ARGUMENTS);                                                                          \
    }

#define CALL(name)                                                                                           \
    FORWARD(name, route(&routes.outer[CALL_##name]))                                                         \
    FORWARD(P##name, route(&routes.inner[CALL_##name]))
#include "preload/calls.def"
#undef CALL

/* MPICH's C++ bindings mark their error handlers with this, those of communicators too. */
static function *cxx_marker(void)
{
    static const char name[] = "MPII_Errhandler_set_cxx";

    find_routes();
    return routes.romio ? (function *)dlsym(routes.romio, name) : next_or_own(routes.mpi, name);
}

FORWARD(MPII_Errhandler_set_cxx, cxx_marker())

/* A profiler between MPI_Init and PMPI_Init brings us here twice. */
static intptr_t initialize(const char *name, PARAMETERS)
{
    static atomic_bool registered;
    int result = (int)next_or_own(host_find_mpi(), name)(ARGUMENTS);

    if (result != 0 || !driver_is_forced() || atomic_exchange(&registered, true))
        return result;
    find_routes();
    if (routes.romio)
        ((void (*)(void))dlsym(routes.romio, "univistor_romio_init"))();
    return result;
}

#define INITIALIZER(name)                                                                                    \
    EXPORTED function name;                                                                                  \
    intptr_t name(PARAMETERS)                                                                                \
    {                                                                                                        \
        return initialize(#name, ARGUMENTS);                                                                 \
    }

INITIALIZER(MPI_Init)
INITIALIZER(PMPI_Init)
INITIALIZER(MPI_Init_thread)
INITIALIZER(PMPI_Init_thread)
