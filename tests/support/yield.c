/* A preload for tests only, which lets MPICH over UCX run more ranks than there are cores. */
#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>

#define EXPORTED __attribute__((visibility("default")))

EXPORTED unsigned ucp_worker_progress(void *worker);
EXPORTED void *ucp_disconnect_nb(void *endpoint);

/* Python loads MPI privately, so RTLD_NEXT alone would not find UCX. */
static void *real_function(const char *name)
{
    void *function = dlsym(RTLD_NEXT, name);
    return function ? function : dlsym(dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD), name);
}

/* MPICH spins without yielding: on 2 cores, a barrier of 4 ranks takes 11 ms, and 30 us with this. */
unsigned ucp_worker_progress(void *worker)
{
    static unsigned (*_Atomic real)(void *);
    if (!real)
        real = (unsigned (*)(void *))real_function("ucp_worker_progress");

    unsigned events = real(worker);
    if (events == 0)
        sched_yield();
    return events;
}

/* Over TCP, MPI_Finalize waits here for an answer from peers that have stopped listening, and often hangs.
 * The endpoint goes with its worker a moment later anyway. */
void *ucp_disconnect_nb(void *endpoint)
{
    if (getenv("TEST_SKIP_DISCONNECT"))
        return NULL;
    return ((void *(*)(void *))real_function("ucp_disconnect_nb"))(endpoint);
}
