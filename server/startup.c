/* From MPI_Init to the first client, and what is left to do after the last. */
#include "server/member.h"

#include "common/instance.h"
#include "common/kept.h"
#include "common/stamp.h"
#include "recovery/board.h"
#include "recovery/names.h"
#include "recovery/recovery.h"

#include <mpi.h>
#include <sys/random.h>

#define FOLDER_TRIES 3

/* Collective. The lowest rank with an error prints it. */
static bool all_succeed(const struct server *server, int error)
{
    int mine = error ? server->rank : server->count;
    int first;

    MPI_Allreduce(&mine, &first, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    if (first == server->rank)
        log_warning("%s", explanation(error));
    return first == server->count;
}

static void find_place(struct server *server)
{
    MPI_Comm node;

    gethostname(server->host, sizeof server->host);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &server->local_index);
    MPI_Comm_size(node, &server->local_count);
    server->node_first = server->rank;
    MPI_Bcast(&server->node_first, 1, MPI_INT, 0, node);
    MPI_Comm_free(&node);
    if (getrandom(&server->run, sizeof server->run, 0) != sizeof server->run)
        server->run = uv_hrtime() << 16 ^ (uint64_t)getpid();
    MPI_Bcast(&server->run, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
}

/* Only what needs no other node: `univistor recover` reaches those. */
static void recover_here(const struct server *server)
{
    const struct recovery_terms terms = {.settings = &server->settings, .out = stderr};
    struct found_run *runs;
    size_t count = recovery_find_runs(&server->settings, &runs);

    for (size_t i = 0; i < count; i++) {
        struct recovery_state state = {0};
        int error = runs[i].is_here ? recovery_step(&terms, runs[i].run, &state) : 0;

        if (error)
            log_warning("%s", explanation(error));
        free(state.waiting_for);
    }
    free(runs);
}

static int take_place(struct server *server)
{
    char path[PATH_MAX];

    /* Servers that are just leaving may remove the folder. */
    server->lock = -ENOENT;
    for (int tries = 0; server->lock == -ENOENT && tries < FOLDER_TRIES; tries++) {
        int error = instance_folder(&server->settings, true, server->folder);
        if (error)
            return error;
        place_path(path, server->folder, server->local_index, "lock");
        server->lock = lock_file(path);
    }
    if (server->lock == -EWOULDBLOCK)
        return explain(-EBUSY,
                       "instance '%s' is running on %s already. Stop it, or set another UNIVISTOR_INSTANCE.",
                       server->settings.instance, server->host);
    return server->lock < 0 ? explain(server->lock, "cannot lock %s: %s.", path, strerror(-server->lock)) : 0;
}

/* Collective. One node can be recovered without a manifest. */
static int put_manifest(struct server *server)
{
    const struct board board = board_of(server->settings.state_dir, server->run);
    struct station *stations = must_have(calloc(server->rank == 0 ? server->count : 1, sizeof *stations));
    struct station mine = {0};
    char folder[PATH_MAX];
    int error = 0;

    snprintf(mine.host, sizeof mine.host, "%s", server->host);
    snprintf(mine.folder, sizeof mine.folder, "%s",
             realpath(server->folder, folder) ? folder : server->folder);
    MPI_Gather(&mine, sizeof mine, MPI_BYTE, stations, sizeof mine, MPI_BYTE, 0, MPI_COMM_WORLD);
    if (server->rank == 0)
        error = board_put(&board, -1, "manifest", stations, (size_t)server->count * sizeof mine);
    if (server->rank == 0 && !error)
        server->manifest = board_lock(&board, false);
    free(stations);
    if (!error || server->local_count == server->count)
        return 0;
    return explain(error, "cannot write to %s: %s. Set UNIVISTOR_STATE_DIR to a folder that all nodes share.",
                   board.path, strerror(-error));
}

static int start_services(struct server *server)
{
    int error = members_init(server);

    if (!error)
        error = orders_init(server);
    if (!error && server->count > 1)
        error = peers_init(server);
    if (error)
        return error;
    coupling_start(server);
    placement_start(server);
    lifetime_start(server);
    space_start(server);
    return 0;
}

bool server_start(struct server *server)
{
    int error = server->count > MAX_SERVERS ? explain(-E2BIG, "there can be %d servers at most.", MAX_SERVERS)
                                            : settings_load(&server->settings, false);

    server->lock = server->manifest = -1;
    if (!all_succeed(server, error))
        return false;
    find_place(server);
    if (server->local_index == 0)
        recover_here(server);
    if (!all_succeed(server, take_place(server)) || !all_succeed(server, tiers_create(server)) ||
        !all_succeed(server, put_manifest(server)) || !all_succeed(server, start_services(server)))
        return false;
    /* The first server of a node sends clients on to the others, and `start` waits for one node only. */
    bool is_awaited = server->local_index == 0;
    return all_succeed(server, is_awaited ? 0 : connections_listen(server)) &&
           all_succeed(server, is_awaited ? connections_listen(server) : 0);
}

void server_end_run(struct server *server)
{
    const struct board board = board_of(server->settings.state_dir, server->run);

    if (server->coupling)
        coupling_end(server);
    if (server->lifetime.keep_logs || server->run == 0)
        return;
    kept_resolve(server->settings.state_dir, server->run, !server->lifetime.discarded);
    board_remove(&board);
}

void server_clean_up(struct server *server)
{
    if (server->lock < 0)
        return;
    if (!server->lifetime.keep_logs)
        tiers_remove(server);
    place_give_up(server->folder, server->local_index, server->lock);
}
