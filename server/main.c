/* univistor-server: one MPI job, with one or more ranks on each node. */
#include "server/server.h"

#include <malloc.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>

#define KEPT_HEAP (16 << 20)
#define ROLL_CALL_TAG 21843
#define ROLL_CALL_SECONDS 5
#define LAST_WORDS_SECONDS 5
#define FINALIZE_SECONDS 2

static const char usage[] =
    "Usage: mpirun -ppn 1 univistor-server [--stay]\n\n"
    "Runs UniviStor's servers. They exit when the last application has gone and all is flushed.\n"
    "SIGTERM and SIGINT make them flush and exit. Settings are as `univistor config` shows them.\n\n"
    "  --stay     Stay until `univistor stop`\n"
    "  --help     Show this\n"
    "  --version  Show the version\n";

static volatile sig_atomic_t exit_status;

static void read_arguments(char **words, struct server *server)
{
    for (; *words; words++) {
        if (strcmp(*words, "--stay") == 0) {
            server->lifetime.stay = true;
        } else if (strcmp(*words, "--help") == 0 || strcmp(*words, "-h") == 0) {
            exit(fputs(usage, stdout) < 0);
        } else if (strcmp(*words, "--version") == 0) {
            exit(puts("univistor-server " PACKAGE_VERSION) < 0);
        } else {
            log_warning("univistor-server takes no '%s'. See `univistor-server --help`.", *words);
            exit(2);
        }
    }
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows no MPI_Test. */
static bool finishes_within(MPI_Request *request, double seconds)
{
    const double began = seconds_now();
    int done = 0;

    while (MPI_Test(request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done &&
           seconds_now() < began + seconds)
        usleep(seconds_now() < began + 0.1 ? 20 : 1000);
    return done;
}

/* Word is passed down from the last rank, so none is ever sent to an application that comes after us. */
static bool all_are_servers(const struct server *server)
{
    MPI_Request request;
    int *program;
    int known = 0;

    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, (void *)&program, &known);
    if (known && *program > 0)
        return false;
    if (server->rank + 1 < server->count) {
        MPI_Irecv(NULL, 0, MPI_BYTE, server->rank + 1, ROLL_CALL_TAG, MPI_COMM_WORLD, &request);
        if (!finishes_within(&request, ROLL_CALL_SECONDS + 0.1 * server->count))
            return false;
    }
    if (server->rank > 0)
        MPI_Send(NULL, 0, MPI_BYTE, server->rank - 1, ROLL_CALL_TAG, MPI_COMM_WORLD);
    return true;
}

/* It does not spin for clients: on a core that it shares with a polling rank, a sleeper is woken far sooner.
 */
static void serve(struct server *server)
{
    for (tasks_run(); !server->lifetime.over; tasks_run()) {
        bool busy = server->count > 1 && peers_poll(server);
        uv_run(server->loop, busy ? UV_RUN_NOWAIT : UV_RUN_ONCE);
    }
    for (double began = seconds_now();
         !peers_have_sent_all(server) && seconds_now() < began + LAST_WORDS_SECONDS;)
        peers_poll(server);
}

/* mpirun does not always end the others when one only exits, and they would wait for it for ever. */
static void end_all_servers(void)
{
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

static void exit_now(int number)
{
    (void)number;
    _exit(exit_status);
}

/* MPI_Finalize can hang over TCP. All is done by then, so the server exits regardless. */
static void leave_mpi(const struct server *server)
{
    MPI_Request request;

    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    finishes_within(&request, 2 * LAST_WORDS_SECONDS);
    if (server->local_count < server->count)
        usleep(200000);
    signal(SIGALRM, exit_now);
    alarm(FINALIZE_SECONDS);
    MPI_Finalize();
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

int main(int argc, char **argv)
{
    static struct server server;
    int provided;

    read_arguments(argv + 1, &server);
    setenv("UV_THREADPOOL_SIZE", "24", 0);
    /* Or each large packet would be mapped afresh, and cost a page fault for every 4 KiB. */
    mallopt(M_MMAP_THRESHOLD, KEPT_HEAP / 2);
    mallopt(M_TRIM_THRESHOLD, KEPT_HEAP);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    /* Batch systems send these as warnings. */
    signal(SIGUSR1, SIG_IGN);
    signal(SIGUSR2, SIG_IGN);
    MPI_Comm_rank(MPI_COMM_WORLD, &server.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &server.count);
    if (!all_are_servers(&server)) {
        log_warning("univistor-server cannot share an mpirun with another program. Start it on its own:\n"
                    "           `mpirun -ppn 1 univistor-server &`, or use `univistor run -- mpirun ...`.");
        _exit(EXIT_FAILURE);
    }
    if (server.count > 1)
        at_quick_exit(end_all_servers);
    server.loop = must_have(uv_default_loop());
    tasks_init(server.loop);
    if (server_start(&server))
        serve(&server);
    else if (server.rank == 0)
        server_end_run(&server);
    server_clean_up(&server);
    exit_status = !server.lifetime.over || server.lifetime.failed;
    leave_mpi(&server);
    /* Not `exit`: libuv would wait for its threads, and one may be in a call that hangs. */
    _exit(exit_status);
}
