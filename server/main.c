/* univistor-server: one MPI job, with one or more ranks on each node. */
#include "common/clock.h"
#include "common/log.h"
#include "common/range.h"
#include "common/value.h"
#include "scheduler/topology.h"
#include "server/api/stop.h"
#include "server/run.h"
#include "server/runtime/loop.h"

#include <fcntl.h>
#include <getopt.h>
#include <malloc.h>
#include <mpi.h>
#include <numa.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define OTHER_DESCRIPTORS 256
#define WIDEST_TABLE 131072
#define KEPT_HEAP (16 << 20)
#define ROLL_CALL_TAG 21843
#define ROLL_CALL_SECONDS 5
#define BARRIER_SECONDS 10
#define FINALIZE_SECONDS 2

static const char usage[] =
    "Usage: mpirun -ppn 1 univistor-server [--stay]\n\n"
    "Runs UniviStor's servers, one or more on each node. Open MPI spells that `--map-by ppr:1:node`.\n"
    "They exit when the last application has gone and all is flushed.\n"
    "SIGTERM and SIGINT make them flush and exit. Settings are as `univistor config` shows them.\n\n"
    "  --stay     Stay until `univistor stop`\n"
    "  --help     Show this\n"
    "  --version  Show the version\n";

static volatile sig_atomic_t exit_status;

static _Noreturn void refuse(const char *word)
{
    log_warning("univistor-server takes no '%s'. See `univistor-server --help`.", word);
    exit(2);
}

/* Returns whether `--stay` was given. */
static bool read_arguments(int count, char **words)
{
    static const struct option options[] = {{"stay", no_argument, NULL, 's'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'v'},
                                            {0}};
    bool stay = false;

    opterr = 0;
    for (int at = optind, flag; (flag = getopt_long(count, words, "+h", options, NULL)) != -1; at = optind) {
        if (flag == 'h')
            exit(fputs(usage, stdout) < 0);
        if (flag == 'v')
            exit(puts("univistor-server " PACKAGE_VERSION) < 0);
        if (flag != 's')
            refuse(words[at]);
        stay = true;
    }
    if (optind < count)
        refuse(words[optind]);
    return stay;
}

/* Raises the limit on descriptors as far as it goes, and returns the part of it that is for files. */
static size_t take_descriptors(void)
{
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur - min_u64(limit.rlim_cur / 2, OTHER_DESCRIPTORS + limit.rlim_cur / 8);
}

/* Once a process has threads, each growth of its table of descriptors stops it for tens of milliseconds. */
static void widen_descriptor_table(void)
{
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    const struct rlimit widest = {limit.rlim_max, limit.rlim_max};
    setrlimit(RLIMIT_NOFILE, &widest);
    close(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, (int)min_u64(limit.rlim_max, WIDEST_TABLE) - 1));
    setrlimit(RLIMIT_NOFILE, &limit);
}

/* Returns the NUMA nodes of the job's cores. The others may be a GPU's memory, or another job's. */
static uint64_t find_numa_mask(void)
{
    struct topology machine = {0};

    if (numa_available() >= 0 && numa_max_node() > 0)
        topology_load(NULL, &machine);
    const uint64_t mask = machine.dram_nodes;
    topology_free(&machine);
    return mask ? mask : 1;
}

/* Under a launcher that this MPI does not understand, each server is a world of its own. Such servers would
 * not see each other's files. Returns how many there should be. */
static uint64_t expected_count(int count)
{
    static const char *const sizes[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"};
    uint64_t launched = 0;

    for (size_t i = 0; count == 1 && !launched && i < sizeof sizes / sizeof *sizes; i++)
        launched = count_in_variable(sizes[i]);
    return max_u64(launched, count_in_variable(NODES_VARIABLE));
}

static void on_stop_signal(void *server)
{
    stop_soon(server);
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

/* Returns whether the MPI world has only servers in it. An empty message is passed down from the last rank,
 * so none is ever sent to an application whose ranks follow the servers'. */
static bool all_are_servers(int rank, int count)
{
    MPI_Request request;
    int *program;
    int known = 0;

    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, (void *)&program, &known);
    if (known && *program > 0)
        return false;
    if (rank + 1 < count) {
        MPI_Irecv(NULL, 0, MPI_BYTE, rank + 1, ROLL_CALL_TAG, MPI_COMM_WORLD, &request);
        if (!finishes_within(&request, ROLL_CALL_SECONDS + 0.1 * count))
            return false;
    }
    if (rank > 0)
        MPI_Send(NULL, 0, MPI_BYTE, rank - 1, ROLL_CALL_TAG, MPI_COMM_WORLD);
    return true;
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
    finishes_within(&request, BARRIER_SECONDS);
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
    struct server_terms terms = {.stay = read_arguments(argc, argv), .numa_mask = find_numa_mask()};
    int provided;
    int rank;
    int count;

    /* Otherwise each large packet would be mapped afresh, and cost a page fault for every 4 KiB. */
    mallopt(M_MMAP_THRESHOLD, KEPT_HEAP / 2);
    mallopt(M_TRIM_THRESHOLD, KEPT_HEAP);
    widen_descriptor_table();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* Otherwise the first message to a lost node holds the event thread for minutes. */
    setenv("UCX_TCP_CONN_NB", "y", 0);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    /* Batch systems send these as warnings. */
    signal(SIGUSR1, SIG_IGN);
    signal(SIGUSR2, SIG_IGN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &count);
    if (!all_are_servers(rank, count)) {
        log_warning("univistor-server cannot share an mpirun with another program. Start it on its own:\n"
                    "           `mpirun -ppn 1 univistor-server &`, or use `univistor run -- mpirun ...`.");
        _exit(EXIT_FAILURE);
    }
    if ((uint64_t)count < expected_count(count)) {
        log_warning(
            "there should be %ju servers, but this one's MPI world has %d. The launcher does not suit their "
            "MPI.\n"
            "           Under Slurm, set SLURM_MPI_TYPE to pmi2 or pmix. Elsewhere, set UNIVISTOR_LAUNCHER.",
            (uintmax_t)expected_count(count), count);
        _exit(EXIT_FAILURE);
    }
    if (count > 1)
        at_quick_exit(end_all_servers);
    terms.descriptor_limit = take_descriptors();
    exit_status = EXIT_FAILURE;
    if (server_start(&server, &terms, settings_load(&server.settings, false))) {
        loop_on_signal(SIGTERM, on_stop_signal, &server);
        loop_on_signal(SIGINT, on_stop_signal, &server);
        loop_on_signal(SIGHUP, on_stop_signal, &server);
        exit_status = server_serve(&server) ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    server_clean_up(&server);
    if (!server.stop || !stop_ending(&server).is_broken_off)
        leave_mpi(&server);
    /* `exit` is not safe here: a worker may be in a call that hangs, or in a library that `exit` would take
     * apart. */
    _exit(exit_status);
}
