/* The process's one connection to its server, from MPI_Init to MPI_Finalize. */
#include "common/log.h"
#include "romio-adio/driver.h"

#include <strings.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

/* ROMIO's entry points carry no context, so this state is global. */
static struct {
    bool loaded;
    struct settings settings;
    struct client *client;
    bool tried;
    bool fell_back;
    pid_t pid; /* That connected. A child of a fork must leave the connection alone. */
    bool exits_well;
    struct client *finalized; /* The client after MPI_Finalize, if the process waits at its exit. */
} process;

int ADIOI_UNIVISTOR_Selected(const char *filename)
{
    if (getenv("ROMIO_FSTYPE_FORCE"))
        return driver_is_forced();
    return !strncasecmp(filename, "univistor:", strlen("univistor:"));
}

const char *ADIOI_UNIVISTOR_Path(const char *filename)
{
    static const char *const prefixes[] = {"univistor:", "ufs:",    "nfs:",  "xfs:",    "pvfs2:", "gpfs:",
                                           "panfs:",     "lustre:", "daos:", "testfs:", "ime:",   "quobyte:"};

    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (!strncasecmp(filename, prefixes[i], strlen(prefixes[i])))
            return filename + strlen(prefixes[i]);
    return filename;
}

const struct settings *link_settings(int *error)
{
    int rank = 0;

    if (!process.loaded) {
        PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
        *error = settings_load(&process.settings, rank == 0);
        if (*error)
            return NULL;
        process.loaded = true;
    }
    *error = 0;
    return &process.settings;
}

struct client *link_client(void)
{
    return process.client;
}

/* MPICH deletes the attributes of MPI_COMM_WORLD after those of MPI_COMM_SELF, which libraries use. */
void at_finalize(MPI_Comm_delete_attr_function *action, void *argument)
{
    int key = MPI_KEYVAL_INVALID;

    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, action, &key, NULL);
    PMPI_Comm_set_attr(MPI_COMM_WORLD, key, argument);
    PMPI_Comm_free_keyval(&key);
}

static int leave(MPI_Comm comm, int key, void *value, void *unused)
{
    (void)comm, (void)key, (void)value, (void)unused;
    client_end_normally(process.client);
    if (process.settings.wait_at_exit)
        process.finalized = process.client;
    else
        client_disconnect(process.client);
    process.client = NULL;
    return MPI_SUCCESS;
}

/* MPI_Abort exits too, but not with 0. */
static void note_exit(int status, void *unused)
{
    (void)unused;
    process.exits_well = status == 0;
}

/* After the program's own exit handlers, which may close files. Not in MPI_Finalize, where the other ranks
 * would poll meanwhile. */
__attribute__((destructor)) static void end_process(void)
{
    if (process.pid != getpid())
        return;
    if (process.client && process.exits_well)
        client_end_normally(process.client);
    if (process.finalized || process.client)
        client_await_own_files(process.finalized ? process.finalized : process.client, !process.exits_well);
}

static struct client_identity identify(MPI_Comm comm)
{
    uint64_t job = 0;
    MPI_Comm node = MPI_COMM_NULL;
    int rank = 0;
    int node_rank = 0;
    int node_size = 1;

    if (getrandom(&job, sizeof job, GRND_NONBLOCK) != sizeof job)
        job = (uint64_t)getpid() << 32 ^ (uint64_t)(seconds_now() * 1e9);
    PMPI_Bcast(&job, 1, MPI_UINT64_T, 0, comm);
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    PMPI_Comm_rank(node, &node_rank);
    PMPI_Comm_size(node, &node_size);
    PMPI_Comm_free(&node);
    return (struct client_identity){.role = ROLE_APPLICATION,
                                    .job = job,
                                    .rank = (uint32_t)rank,
                                    .node_rank = (uint32_t)node_rank,
                                    .node_size = (uint32_t)node_size};
}

/* Either all of `comm` end up connected, or none that was not before. */
static int connect_all(MPI_Comm comm)
{
    struct client_identity identity = identify(comm);
    struct client *client = NULL;
    int error = 0;

    if (!process.client) {
        double patience = process.tried ? 0 : process.settings.connect_timeout;
        error = client_connect(&process.settings, &identity, patience, &client);
        process.tried = true;
    }
    bool connected = !process.client && !error;
    error = agree(comm, error);
    if (connected && error) {
        client_disconnect(client);
    } else if (connected) {
        /* What was set for the servers holds for their programs too; but only a program can opt into a
         * workflow. */
        bool workflow = process.settings.workflow;
        process.settings = *client_settings(client);
        process.settings.workflow = workflow;
        process.client = client;
        process.pid = getpid();
        at_finalize(leave, NULL);
        on_exit(note_exit, NULL);
    }
    return error;
}

int link_establish(MPI_Comm comm, bool *linked, bool *coupled)
{
    enum { UNLINKED, GAVE_UP, STRICT, COUPLED, VOTES };
    /* A process that has fallen back stays so: the cache must not serve a file that it has open on disk. */
    int mine[VOTES] = {[UNLINKED] = !process.client,
                       [GAVE_UP] = !process.client && process.fell_back,
                       [STRICT] = !process.settings.fallback,
                       [COUPLED] = process.settings.workflow};
    int any[VOTES];
    int rank = 0;

    PMPI_Allreduce(mine, any, VOTES, MPI_INT, MPI_MAX, comm);
    *coupled = any[COUPLED];
    *linked = !any[UNLINKED];
    if (*linked || (any[GAVE_UP] && !any[STRICT]))
        return 0;

    int error = connect_all(comm);
    *linked = !error;
    if (*linked || any[STRICT])
        return error;

    PMPI_Comm_rank(comm, &rank);
    if (rank == 0)
        log_warning("%s\n           Doing plain I/O, without the cache. UNIVISTOR_FALLBACK=off makes this an "
                    "error.",
                    explanation(error));
    process.fell_back = true;
    return 0;
}

void ADIOI_UNIVISTOR_Init(void)
{
    bool linked = false;
    int error = 0;

    /* The servers inherit the job's environment. */
    if (!driver_is_forced() || !strcmp(program_invocation_short_name, "univistor-server"))
        return;
    /* MPI_Init does not fail: each open meets these errors again, and returns them. */
    link_settings(&error);
    if (!agree(MPI_COMM_WORLD, error))
        link_establish(MPI_COMM_WORLD, &linked, &(bool){false});
}

void blocked_end(double start, unsigned weight)
{
    if (process.client)
        client_count_blocked(process.client, (seconds_now() - start) * weight);
}
