/* Open, close and delete. Rank 0 speaks to the file's home server for all ranks. */
#include "client/deferred.h"
#include "common/clock.h"
#include "common/direct_calls.h"
#include "common/log.h"
#include "common/mark.h"
#include "common/range.h"
#include "mpiio/device.h"
#include "mpiio/file.h"
#include "mpiio/process.h"

#include <stdlib.h>
#include <string.h>

/* What rank 0 tells the others. The ticket follows. */
struct opened {
    struct file_options options;
    uint64_t size; /* Only for MPI_MODE_APPEND. */
    size_t ticket_length;
};

static struct open_request request_for(const char *path, int mode, const struct open_plan *plan)
{
    unsigned flags = (mode & MPI_MODE_WRONLY ? 0 : OPEN_READ) | (mode & MPI_MODE_RDONLY ? 0 : OPEN_WRITE);

    if (mode & MPI_MODE_CREATE)
        flags |= OPEN_CREATE | (mode & MPI_MODE_EXCL ? OPEN_EXCLUSIVE : 0);
    return (struct open_request){.path = path,
                                 .flags = flags,
                                 .permissions = 0666,
                                 .settings = &plan->settings,
                                 .stripes = plan->stripes};
}

/* Collective. Rank 0 gets a list of the servers of all ranks, each once, and has to free it. No list is made
 * if there is only one server or one rank. */
static int list_servers(const struct team *team, uint16_t **servers, size_t *count)
{
    uint8_t mine[(UINT16_MAX + 1) / 8];
    uint8_t all[sizeof mine];
    int total = client_server_count(process_client());
    int server = client_server(process_client());
    int bytes = (total + 7) / 8;

    if (total == 1 || team->size == 1)
        return 0;
    memset(mine, 0, (size_t)bytes);
    mine[server / 8] = (uint8_t)(1 << server % 8);
    PMPI_Reduce(mine, all, bytes, MPI_UINT8_T, MPI_BOR, 0, team->comm);
    if (team->rank != 0)
        return 0;

    *servers = malloc((size_t)total * sizeof **servers);
    if (!*servers)
        return -ENOMEM;
    for (int i = 0; i < total; i++)
        if (all[i / 8] >> i % 8 & 1)
            (*servers)[(*count)++] = (uint16_t)i;
    return 0;
}

/* Collective. Rank 0 waits for its claims and opens the file, while the other ranks sleep. */
static int claim_and_open(struct open_file *file, const struct open_request *request, int error)
{
    const struct team *team = &file->team;
    const struct claim_request terms = {.mode = request->flags & OPEN_WRITE ? CLAIM_WRITE : CLAIM_READ,
                                        .whole = team->size == team_of(MPI_COMM_WORLD).size};
    uint64_t gate = 0;

    if (!error && team->rank == 0 && team->size > 1)
        error = client_gate_shut(process_client(), &gate);
    team_broadcast(team, &gate, sizeof gate);
    if (error)
        return error;
    if (team->rank == 0)
        error = client_claim_and_open(process_client(), request, terms, &file->cached, &file->claims);
    else if (gate)
        error = client_gate_wait(process_client(), gate);
    if (team->rank == 0 && gate)
        client_gate_open(process_client(), gate);
    return error;
}

/* Opens the file if it lies in a deferred folder. In a workflow a missing file is no error here, since a
 * consumer waits for a file that is not there yet. */
static int open_if_deferred(struct open_file *file, struct open_request request, uint64_t *pin)
{
    const struct deferred_calls *deferred = process_deferred();

    request.alone &= !file->coupled;
    const int error = deferred ? deferred->open(&request, &file->cached, pin) : 0;
    if (!error || (error == -ENOENT && file->coupled))
        return 0;
    return explain(error, "cannot open %s: %s", file->path, error_text(error));
}

static int open_as_leader(struct open_file *file, const struct open_plan *plan, struct opened *opened)
{
    const struct settings *settings = &plan->settings;
    struct open_request request = request_for(file->path, file->mode, plan);
    uint16_t *servers = NULL;
    uint64_t pin = 0;
    int error = list_servers(&file->team, &servers, &request.server_count);

    request.servers = servers;
    request.alone = file->team.size == 1;
    if (!error && file->team.rank == 0)
        error = open_if_deferred(file, request, &pin);
    if (file->coupled)
        error = claim_and_open(file, &request, error);
    else if (!error && file->team.rank == 0 && !file->cached)
        error = client_open(process_client(), &request, &file->cached);
    client_unpin(process_client(), pin, false);
    free(servers);
    if (error)
        file->cached = NULL;
    if (error || file->team.rank != 0)
        return error;
    opened->options = (struct file_options){settings->flush, settings->tier, settings->consistency,
                                            settings->laminate, (int)settings->copies};
    client_ticket(file->cached, &opened->ticket_length);
    return file->mode & MPI_MODE_APPEND ? client_size(file->cached, &opened->size) : 0;
}

/* Collective. Broadcasts rank 0's ticket, and has the other ranks join with it. The ticket goes on the stack,
 * since a failed allocation must not keep a rank out of the broadcast. */
static int follow(struct open_file *file, size_t length)
{
    uint64_t ticket[TICKET_MAX / sizeof(uint64_t)];

    if (file->team.rank == 0) {
        team_broadcast(&file->team, (void *)client_ticket(file->cached, &(size_t){0}), length);
        return 0;
    }
    team_broadcast(&file->team, ticket, length);
    int error = client_join(process_client(), file->path, ticket, length, &file->cached);
    if (error)
        file->cached = NULL;
    return error;
}

/* With collective_open=off each rank also opens the file itself, to show the load on the home server that
 * collective open saves. The ranks still join rank 0's open, since that holds their shared pointer and their
 * lock. */
static int open_alone(struct open_file *file, struct open_plan *plan)
{
    struct open_request request =
        request_for(file->path, file->mode & ~(MPI_MODE_CREATE | MPI_MODE_EXCL), plan);

    plan->settings.flush = file->options.flush;
    plan->settings.laminate = false;
    int error = client_open(process_client(), &request, &file->own);
    if (error)
        file->own = NULL;
    return error;
}

static int close_handle(struct client_file **handle)
{
    int error = *handle ? client_close(*handle) : 0;

    *handle = NULL;
    return error;
}

/* Collective. */
static enum outcome find_outcome(const struct open_file *file)
{
    int64_t most[2] = {file->wrote, (int64_t)file->bytes_read};

    team_most(&file->team, most, 2);
    return outcome_of_open(&file->claims, !(file->mode & MPI_MODE_RDONLY), most[0], (uint64_t)most[1]);
}

/* Collective. Closes what this rank has open, rank 0 last. */
static int close_all(struct open_file *file, enum outcome outcome)
{
    int error = 0;

    if (file->team.rank != 0) {
        int own_error = close_handle(&file->own);
        error = close_handle(&file->cached);
        error = error ? error : own_error;
    }
    error = team_agree(&file->team, error);

    /* With flush=sync this lasts as long as the flush. */
    int last_error = close_handle(&file->cached);
    client_release_claims(process_client(), &file->claims, outcome);
    return team_agree(&file->team, last_error ? last_error : error);
}

/* Collective. Undoes an open that failed, and returns its error with the explanation intact. */
static int abandon(struct open_file *file, int error)
{
    struct held_error held;

    error_hold(&held, error);
    close_all(file, OUTCOME_NOTHING);
    return error_restore(&held);
}

static int open_cached(struct open_file *file, struct open_plan *plan)
{
    struct opened opened = {0};
    int error = team_agree(&file->team, open_as_leader(file, plan, &opened));

    if (error)
        return abandon(file, error);
    team_broadcast(&file->team, &opened, sizeof opened);
    file->options = opened.options;
    file->position = opened.size;
    error = follow(file, opened.ticket_length);
    if (!error && file->team.rank != 0 && !plan->settings.collective_open)
        error = open_alone(file, plan);
    error = team_agree(&file->team, error);
    if (error)
        return abandon(file, error);
    process_count_open_files(1);
    return 0;
}

static int bring_disk_up_to_date(const char *path, int fd, bool writing)
{
    struct client *client = process_client();
    const struct settings *settings = process_settings(&(int){0});

    if (mark_check(fd, path, client ? client_run(client) : 0, settings ? settings->state_dir : NULL) ==
        -EBUSY)
        return -EBUSY;
    return client ? client_act(client, fd, writing ? FILE_RELEASE : FILE_FLUSH, 0, NULL) : 0;
}

/* Prepares for an open that bypasses the cache. Succeeds when the disk holds all of the file, or there is no
 * such file. */
static int make_disk_current(const char *path, bool writing)
{
    struct stat status;
    int fd = direct_open(AT_FDCWD, path, O_PATH, 0);
    int error = 0;

    if (fd < 0)
        return 0;
    if (direct_fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        error = bring_disk_up_to_date(path, fd, writing);
    close(fd);
    return error;
}

int file_open(struct open_file *file, MPI_Info info)
{
    const double start = seconds_now();
    const struct team team = file->team;
    struct open_plan plan;
    bool connected = false;
    int error = hints_plan(&team, file->path, file->mode, info, &plan);

    *file = (struct open_file){.team = team,
                               .path = file->path,
                               .mode = file->mode,
                               .view = byte_view(),
                               .turn = PTHREAD_MUTEX_INITIALIZER};
    device_look();
    if (!error && !plan.bypass)
        error = process_connect(&team, &connected, &file->coupled);
    if (connected)
        error = open_cached(file, &plan);
    if (connected ? error == -ERR_NOT_CACHEABLE : !error)
        error = team_agree(
            &team, team.rank == 0 ? make_disk_current(file->path, !(file->mode & MPI_MODE_RDONLY)) : 0);
    blocked_end(start, 1);
    return error_code_of(error, team.rank == 0 && !error_is_everyday(error));
}

int file_close(struct open_file *file)
{
    const double start = seconds_now();
    const int error = close_all(file, file->coupled ? find_outcome(file) : OUTCOME_NOTHING);

    process_count_open_files(-1);
    view_clear(&file->view);
    blocked_end(start, 1);
    return file_error_agreed(file, error);
}

static int claim_and_delete(struct client *client, const char *path)
{
    struct file_claims claims = {0};
    const struct settings *settings = process_settings(&(int){0});
    int error = client_before_change(client, settings, path, OUTCOME_REMOVED, &claims);

    if (!error)
        error = client_delete(client, path);
    if (settings->workflow)
        client_after_change(client, path, error ? OUTCOME_NOTHING : OUTCOME_REMOVED, &claims);
    return error;
}

int file_delete(const char *path)
{
    int error = 0;

    if (process_client() && !(process_deferred() && process_deferred()->has_path(path)))
        error = claim_and_delete(process_client(), path);
    else if (unlink(path) != 0)
        error = explain(-errno, "cannot delete %s: %s.", path, strerror(errno));
    return error_code_of(error, !error_is_everyday(error));
}
