/* The library in LD_PRELOAD. It links no MPI and does nothing until a process calls MPI. Then it routes each
 * MPI_File function to the front for that MPI, or to the MPI's own if there is none. */
#include "common/cache_switch.h"
#include "common/front.h"
#include "preload/host.h"
#include "preload/trial.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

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
    struct host host;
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

/* A profiler that defines the PMPI_ names too finds the functions behind it with RTLD_NEXT. From a place
 * after ours, that leads past the cache. Darshan keeps them in variables that it exports, which can be
 * pointed at the front. Returns where, or NULL. */
static function **profiler_link(enum call call)
{
    char name[sizeof *names + sizeof "__real_"];

    snprintf(name, sizeof name, "__real_%s", names[call]);
    return dlsym(RTLD_NEXT, name);
}

static bool profiler_leads_past_us(void)
{
    for (enum call call = 0; call < CALL_COUNT; call++)
        if (host_profiler_symbol(routes.host.mpi, names[call]) && !profiler_link(call))
            return true;
    return false;
}

static void route_to_front(const struct host *host)
{
    const bool chain = !profiler_leads_past_us();

    if (!chain)
        host_warn("a profiler that follows libunivistor.so in LD_PRELOAD will not see this program's MPI-IO.",
                  "Put the profiler first.");
    for (enum call call = 0; call < CALL_COUNT; call++) {
        function *server = (function *)dlsym(host->front, names[call]);
        function *wrapper = chain ? (function *)host_profiler_symbol(host->mpi, names[call]) : NULL;
        function *profiler = chain ? (function *)host_profiler_symbol(host->mpi, names[call] + 1) : NULL;

        /* Only the handles of pmpi/ are the MPI's own. */
        if (!server && !host->is_adio)
            server = (function *)dlsym(host->mpi, names[call]);
        server = server ? server : absent;
        if (wrapper)
            *profiler_link(call) = server;
        routes.inner[call] = wrapper ? wrapper : server;
        routes.outer[call] = profiler ? profiler : routes.inner[call];
    }
}

static void route_to_mpi(const struct host *host)
{
    char what[512];

    for (enum call call = 0; call < CALL_COUNT; call++) {
        routes.inner[call] = next_or_own(host->mpi, names[call]);
        routes.outer[call] = next_or_own(host->mpi, names[call] + 1);
    }
    snprintf(what, sizeof what, "this program does plain I/O, without the cache. Its MPI is \"%.200s\".",
             host->version);
    if (host->mpi && cache_is_switched_on())
        host_warn(what, host->refusal);
}

/* The MPI's own ROMIO would fail every open if it were told to use a driver that it does not have. */
static void choose_front(void)
{
    void *mpi = routes.host.mpi ? NULL : host_find_mpi();

    if (!mpi)
        return;
    host_load_front(&routes.host, mpi);
    if (cache_is_switched_on() && !(routes.host.front && routes.host.is_adio))
        cache_switch_on_quietly();
}

/* A program that probes for MPI 5's name of a call finds ours, also where its MPI has only the older one. */
static void stand_in(enum call newer, enum call older)
{
    if (routes.inner[newer] == absent)
        routes.inner[newer] = routes.outer[newer] = routes.inner[older];
}

static bool is_initialized(void *mpi)
{
    int (*initialized)(int *) = (int (*)(int *))dlsym(mpi, "PMPI_Initialized");
    int flag = 0;

    return initialized && initialized(&flag) == 0 && flag;
}

static void find_routes(void)
{
    struct host *host = &routes.host;

    pthread_mutex_lock(&routes.lock);
    choose_front();
    if (!routes.ready && host->front && !is_initialized(host->mpi)) {
        host->front = NULL;
        snprintf(host->refusal, sizeof host->refusal,
                 "UniviStor needs MPI_Init, and this program has only MPI sessions.");
        if (cache_is_switched_on())
            cache_switch_on_quietly();
    }
    if (!routes.ready && host->front) {
        ((__typeof__(&univistor_front_load))dlsym(host->front, "univistor_front_load"))(host->mpi);
        route_to_front(host);
    } else if (!routes.ready) {
        route_to_mpi(host);
    }
    stand_in(CALL_MPI_File_toint, CALL_MPI_File_c2f);
    stand_in(CALL_MPI_File_fromint, CALL_MPI_File_f2c);
    routes.ready = host->mpi != NULL;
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
    if (routes.host.front && routes.host.is_adio)
        return (function *)dlsym(routes.host.front, name);
    return next_or_own(routes.host.mpi, name);
}

FORWARD(MPII_Errhandler_set_cxx, cxx_marker())

/* A profiler between MPI_Init and PMPI_Init brings us here twice. The front is chosen first, since that may
 * change the environment, which is safest before MPI has started its threads. */
static intptr_t initialize(const char *name, PARAMETERS)
{
    static atomic_bool begun;

    trial_at_init();
    pthread_mutex_lock(&routes.lock);
    choose_front();
    pthread_mutex_unlock(&routes.lock);

    const int result = (int)next_or_own(routes.host.mpi, name)(ARGUMENTS);
    if (result != 0 || atomic_exchange(&begun, true))
        return result;
    find_routes();
    if (routes.host.front)
        ((__typeof__(&univistor_front_begin))dlsym(routes.host.front, "univistor_front_begin"))();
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
