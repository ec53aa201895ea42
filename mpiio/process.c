#include "mpiio/process.h"

#include "common/cache_switch.h"
#include "common/clock.h"
#include "common/front.h"
#include "common/log.h"
#include "protocol/wire.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>
#include <unistd.h>

/* MPI's entry points carry no context, so this state is global. */
static struct {
    pthread_mutex_t lock; /* It is held to load the settings, and to take a connection into use. */
    atomic_bool loaded;
    struct settings settings;
    struct client *_Atomic client;
    const struct deferred_calls *deferred;
    atomic_long open_files;
    atomic_bool tried;
    atomic_bool fell_back;
    atomic_bool will_leave;
    pid_t pid; /* The process that connected. A child of a fork must leave the connection alone. */
    bool exits_well;
    struct client *finalized; /* The client after MPI_Finalize, if it is kept until the exit. */
} process = {.lock = PTHREAD_MUTEX_INITIALIZER};

const char *name_without_own_prefix(const char *name)
{
    static const char prefix[] = "univistor:";

    return strncasecmp(name, prefix, strlen(prefix)) ? name : name + strlen(prefix);
}

bool name_is_for_cache(const char *name)
{
    return cache_is_switched_on() || (name_without_own_prefix(name) != name && !getenv(DRIVER_VARIABLE));
}

const char *name_as_path(const char *name)
{
    static const char *const prefixes[] = {"ufs:",    "nfs:",  "xfs:",    "pvfs2:", "gpfs:",   "panfs:",
                                           "lustre:", "daos:", "testfs:", "ime:",   "quobyte:"};

    /* To Open MPI's own I/O these are part of the name. */
    for (size_t i = 0; !INTERFACE_IS_OPEN_MPI && i < sizeof prefixes / sizeof *prefixes; i++)
        if (!strncasecmp(name, prefixes[i], strlen(prefixes[i])))
            return name + strlen(prefixes[i]);
    return name_without_own_prefix(name);
}

const struct settings *process_settings(int *error)
{
    *error = 0;
    if (process.loaded)
        return &process.settings;

    const bool warns = team_of(MPI_COMM_WORLD).rank == 0;
    pthread_mutex_lock(&process.lock);
    if (!process.loaded)
        *error = settings_load(&process.settings, warns);
    process.loaded = !*error;
    pthread_mutex_unlock(&process.lock);
    return *error ? NULL : &process.settings;
}

struct client *process_client(void)
{
    return process.client;
}

const struct deferred_calls *process_deferred(void)
{
    return process.deferred;
}

void process_count_open_files(int change)
{
    process.open_files += change;
}

void at_finalize(MPI_Comm comm, MPI_Comm_delete_attr_function *action, void *argument)
{
    int key = MPI_KEYVAL_INVALID;

    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, action, &key, NULL);
    PMPI_Comm_set_attr(comm, key, argument);
    PMPI_Comm_free_keyval(&key);
}

static int leave(MPI_Comm comm, int key, void *value, void *unused)
{
    (void)comm, (void)key, (void)value, (void)unused;
    if (!process.client)
        return MPI_SUCCESS;
    client_end_normally(process.client, KIND_MPI_IO);
    /* A file on the communicator of a session may outlive MPI_Finalize. */
    if (process.settings.wait_at_exit || process.open_files > 0)
        process.finalized = process.client;
    else
        client_disconnect(process.client);
    process.client = NULL;
    return MPI_SUCCESS;
}

static void leave_at_finalize(void)
{
    if (!atomic_exchange(&process.will_leave, true))
        at_finalize(LAST_COMMUNICATOR, leave, NULL);
}

/* MPI_Abort exits too, but not with 0. */
static void note_exit(int status, void *unused)
{
    (void)unused;
    process.exits_well = status == 0;
}

/* This runs after the program's own exit handlers, which may close files. It does not wait in MPI_Finalize,
 * where the other ranks would poll meanwhile. */
__attribute__((destructor)) static void end_process(void)
{
    if (process.pid != getpid())
        return;
    if (process.client && process.exits_well)
        client_end_normally(process.client, KIND_MPI_IO);
    if (process.finalized || process.client)
        client_await_own_files(process.finalized ? process.finalized : process.client, !process.exits_well);
}

static struct client_identity identify(const struct team *team)
{
    uint64_t job = 0;
    struct team node = {.size = 1};

    if (getrandom(&job, sizeof job, GRND_NONBLOCK) != sizeof job)
        job = (uint64_t)getpid() << 32 ^ (uint64_t)(seconds_now() * 1e9);
    team_broadcast(team, &job, sizeof job);
    if (team->size > 1) {
        PMPI_Comm_split_type(team->comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node.comm);
        node = team_of(node.comm);
        PMPI_Comm_free(&node.comm);
    }
    return (struct client_identity){.role = ROLE_APPLICATION,
                                    .job = job,
                                    .rank = (uint32_t)team_of(MPI_COMM_WORLD).rank,
                                    .node_rank = (uint32_t)node.rank,
                                    .node_size = (uint32_t)node.size};
}

/* Returns false if another thread's connection came first. */
static bool adopt(struct client *client)
{
    pthread_mutex_lock(&process.lock);
    const bool is_first = !process.client;
    if (is_first) {
        /* What was set for the servers holds for their programs too; but only a program can opt into a
         * workflow. */
        const bool workflow = process.settings.workflow;
        process.settings = *client_settings(client);
        process.settings.workflow = workflow;
        __typeof__(&univistor_deferred_calls) find =
            (__typeof__(find))dlsym(RTLD_DEFAULT, "univistor_deferred_calls");
        process.deferred = find ? find(WIRE_VERSION) : NULL;
        process.pid = getpid();
        process.client = client;
        on_exit(note_exit, NULL);
    }
    pthread_mutex_unlock(&process.lock);
    leave_at_finalize();
    return is_first;
}

/* A process that has captured files, or may come to, has one client for those and for MPI-IO. */
static int connect_one(const struct client_identity *identity, double patience, struct client **client)
{
    __typeof__(&univistor_share_client) share =
        (__typeof__(share))dlsym(RTLD_DEFAULT, "univistor_share_client");
    struct client *shared = NULL;
    const int error = share ? share(WIRE_VERSION, identity, patience, &shared) : -ENOTSUP;

    if (error)
        return client_connect(&process.settings, identity, error == -ENOTSUP ? patience : 0, client);
    const int refused = client_enlist(shared, identity);
    *client = refused ? NULL : shared;
    return refused;
}

/* If any rank fails to connect, the others drop the connections that they have just made. */
static int connect_all(const struct team *team)
{
    struct client_identity identity = identify(team);
    struct client *client = NULL;
    int error = 0;

    if (!process.client) {
        double patience = atomic_exchange(&process.tried, true) ? 0 : process.settings.connect_timeout;
        error = connect_one(&identity, patience, &client);
    }
    error = team_agree(team, error);
    if (client && (error || !adopt(client)))
        client_disconnect(client);
    return error;
}

int process_connect(const struct team *team, bool *connected, bool *coupled)
{
    enum { UNCONNECTED, GAVE_UP, STRICT, COUPLED, VOTES };
    /* A process that has fallen back stays so: the cache must not serve a file that it has open on disk. */
    int64_t any[VOTES] = {[UNCONNECTED] = !process.client,
                          [GAVE_UP] = !process.client && process.fell_back,
                          [STRICT] = !process.settings.fallback,
                          [COUPLED] = process.settings.workflow};

    team_most(team, any, VOTES);
    *coupled = any[COUPLED];
    *connected = !any[UNCONNECTED];
    if (*connected || (any[GAVE_UP] && !any[STRICT]))
        return 0;

    int error = connect_all(team);
    *connected = !error;
    if (*connected || any[STRICT])
        return error;

    if (team->rank == 0)
        log_warning("%s\n           Doing plain I/O, without the cache. UNIVISTOR_FALLBACK=off makes this an "
                    "error.",
                    explanation(error));
    process.fell_back = true;
    return 0;
}

void process_begin(void)
{
    int error = 0;

    leave_at_finalize();
    /* The servers inherit the job's environment. */
    if (!cache_is_switched_on() || !strcmp(program_invocation_short_name, "univistor-server"))
        return;

    const struct team world = team_of(MPI_COMM_WORLD);
    /* MPI_Init does not fail: each open meets these errors again, and returns them. */
    process_settings(&error);
    if (!team_agree(&world, error))
        process_connect(&world, &(bool){false}, &(bool){false});
}

void blocked_end(double start, unsigned weight)
{
    struct client *client = process.client;

    if (client)
        client_count_blocked(client, seconds_now() - start, weight);
}
