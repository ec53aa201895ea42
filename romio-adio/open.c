/* Open, close and delete. Rank 0 speaks to the file's home server for all ranks. */
#include "common/log.h"
#include "romio-adio/datatype.h"
#include "romio-adio/driver.h"

#include <unistd.h>

#define SIGNATURE_BYTES 8

/* What rank 0 tells the others. The ticket follows. */
struct opened {
    struct file_options options;
    uint64_t size; /* Only for MPI_MODE_APPEND. */
    size_t ticket_length;
};

static struct open_request request_for(ADIO_File fd, int access_mode, const struct open_plan *plan)
{
    unsigned flags =
        (access_mode & ADIO_WRONLY ? 0 : OPEN_READ) | (access_mode & ADIO_RDONLY ? 0 : OPEN_WRITE);

    if (access_mode & ADIO_CREATE)
        flags |= OPEN_CREATE | (access_mode & ADIO_EXCL ? OPEN_EXCLUSIVE : 0);
    return (struct open_request){.path = fd->filename,
                                 .flags = flags,
                                 .permissions = fd->perm == ADIO_PERM_NULL ? 0666 : (mode_t)fd->perm,
                                 .settings = &plan->settings,
                                 .stripes = plan->stripes};
}

/* Other threads may use their files while this one waits for a server. */
static int open_unlocked(const struct open_request *request, struct client_file **cached)
{
    MPIR_Ext_cs_exit();
    int error = client_open(link_client(), request, cached);
    MPIR_Ext_cs_enter();
    return error;
}

/* Collective. Rank 0 gets the servers of all ranks, each once, to free; or NULL if it is only its own. */
static int list_servers(ADIO_File fd, uint16_t **servers, size_t *count)
{
    uint8_t mine[(UINT16_MAX + 1) / 8];
    uint8_t all[sizeof mine];
    int total = client_server_count(link_client());
    int server = client_server(link_client());
    int bytes = (total + 7) / 8;

    if (total == 1 || file_of(fd)->ranks == 1)
        return 0;
    memset(mine, 0, (size_t)bytes);
    mine[server / 8] = (uint8_t)(1 << server % 8);
    PMPI_Reduce(mine, all, bytes, MPI_UINT8_T, MPI_BOR, 0, fd->comm);
    if (file_of(fd)->rank != 0)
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
static int claim_and_open(ADIO_File fd, const struct open_request *request, int error)
{
    struct open_file *file = file_of(fd);
    struct claim_request terms = {.mode = request->flags & OPEN_WRITE ? CLAIM_WRITE : CLAIM_READ};
    uint64_t gate = 0;
    int world = 0;

    PMPI_Comm_size(MPI_COMM_WORLD, &world);
    terms.whole = file->ranks == world;
    if (!error && file->rank == 0 && file->ranks > 1)
        error = client_gate_shut(link_client(), &gate);
    PMPI_Bcast(&gate, 1, MPI_UINT64_T, 0, fd->comm);
    if (error)
        return error;
    MPIR_Ext_cs_exit();
    if (file->rank == 0)
        error = client_claim_and_open(link_client(), request, terms, &file->cached, &file->claims);
    else if (gate)
        error = client_gate_wait(link_client(), gate);
    if (file->rank == 0 && gate)
        client_gate_open(link_client(), gate);
    MPIR_Ext_cs_enter();
    return error;
}

static int open_as_leader(ADIO_File fd, int access_mode, const struct open_plan *plan, struct opened *opened)
{
    struct open_file *file = file_of(fd);
    const struct settings *settings = &plan->settings;
    struct open_request request = request_for(fd, access_mode, plan);
    uint16_t *servers = NULL;
    int error = list_servers(fd, &servers, &request.server_count);

    request.servers = servers;
    request.alone = file->ranks == 1;
    if (file->coupled)
        error = claim_and_open(fd, &request, error);
    else if (!error && file->rank == 0)
        error = open_unlocked(&request, &file->cached);
    free(servers);
    if (error)
        file->cached = NULL;
    if (error || file->rank != 0)
        return error;
    opened->options =
        (struct file_options){settings->flush, settings->tier, settings->consistency, settings->laminate};
    client_ticket(file->cached, &opened->ticket_length);
    return access_mode & ADIO_APPEND ? client_size(file->cached, &opened->size) : 0;
}

/* Collective. Broadcasts rank 0's ticket, and has the other ranks join with it. */
static int follow(ADIO_File fd, size_t length)
{
    struct open_file *file = file_of(fd);

    if (file->rank == 0) {
        PMPI_Bcast((void *)client_ticket(file->cached, &length), (int)length, MPI_BYTE, 0, fd->comm);
        return 0;
    }
    /* ROMIO's allocator, since no rank may stay out of the broadcast. */
    void *ticket = ADIOI_Malloc(length + 1);
    PMPI_Bcast(ticket, (int)length, MPI_BYTE, 0, fd->comm);
    int error = client_join(link_client(), fd->filename, ticket, length, &file->cached);
    if (error)
        file->cached = NULL;
    ADIOI_Free(ticket);
    return error;
}

/* With collective_open=off each rank also opens the file itself, to show the load on the home server that
 * collective open saves. The ranks still join rank 0's open, since that holds their shared pointer and their
 * lock. */
static int open_alone(ADIO_File fd, int access_mode, struct open_plan *plan)
{
    struct open_file *file = file_of(fd);
    struct open_request request = request_for(fd, access_mode & ~(ADIO_CREATE | ADIO_EXCL), plan);

    plan->settings.flush = file->options.flush;
    plan->settings.laminate = false;
    int error = open_unlocked(&request, &file->own);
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

/* Collective. Libraries probe files: HDF5 opens one to write and does not, and netCDF reads its signature. */
static enum outcome find_outcome(ADIO_File fd)
{
    const struct open_file *file = file_of(fd);
    uint64_t mine[2] = {file->wrote, file->bytes_read};
    uint64_t most[2];

    PMPI_Allreduce(mine, most, 2, MPI_UINT64_T, MPI_MAX, fd->comm);
    if (fd->access_mode & ADIO_RDONLY)
        return most[1] > 0 && most[1] <= SIGNATURE_BYTES ? OUTCOME_NOTHING : OUTCOME_READ;
    return most[0] || !file->claims.existed ? OUTCOME_WROTE : OUTCOME_NOTHING;
}

/* Collective. Closes what this rank has open, rank 0 last. */
static int close_all(ADIO_File fd, enum outcome outcome)
{
    struct open_file *file = file_of(fd);
    int error = 0;

    if (file->rank != 0) {
        int own_error = close_handle(&file->own);
        error = close_handle(&file->cached);
        error = error ? error : own_error;
    }
    if (file->ranks > 1)
        error = agree(fd->comm, error);

    /* With flush=sync this lasts as long as the flush. */
    MPIR_Ext_cs_exit();
    int last_error = close_handle(&file->cached);
    client_release_claims(link_client(), &file->claims, outcome);
    MPIR_Ext_cs_enter();
    return agree(fd->comm, last_error ? last_error : error);
}

/* Collective. Undoes an open that failed, and returns its error with the explanation intact. */
static int abandon(ADIO_File fd, int error)
{
    struct held_error held;

    error_hold(&held, error);
    close_all(fd, OUTCOME_NOTHING);
    return error_restore(&held);
}

static int open_all(ADIO_File fd, int access_mode, struct open_plan *plan)
{
    struct open_file *file = file_of(fd);
    struct opened opened = {0};
    int error = agree(fd->comm, open_as_leader(fd, access_mode, plan, &opened));

    if (error)
        return abandon(fd, error);
    PMPI_Bcast(&opened, sizeof opened, MPI_BYTE, 0, fd->comm);
    file->options = opened.options;
    file->position = opened.size;
    error = follow(fd, opened.ticket_length);
    if (!error && file->rank != 0 && !plan->settings.collective_open)
        error = open_alone(fd, access_mode, plan);
    error = agree(fd->comm, error);
    return error ? abandon(fd, error) : 0;
}

static int open_cached(ADIO_File fd, int rank, int access_mode, struct open_plan *plan)
{
    struct open_file *file = ADIOI_Calloc(1, sizeof *file);

    file->rank = rank;
    file->coupled = plan->settings.workflow;
    PMPI_Comm_size(fd->comm, &file->ranks);
    file->view = datatype_pattern(MPI_BYTE);
    fd->fs_ptr = file;

    int error = open_all(fd, access_mode, plan);
    if (error) {
        ADIOI_Free(file);
        fd->fs_ptr = NULL;
        return error;
    }
    fd->access_mode = access_mode;
    fd->fp_ind = (ADIO_Offset)file->position;
    fd->fd_sys = -1;
    fd->is_open = 1;
    hints_report(fd);
    return 0;
}

/* Libraries probe for files by opening them, so the errors that stock ROMIO has too are not printed. */
static bool is_everyday(int error)
{
    return error == -ENOENT || error == -EEXIST || error == -EACCES || error == -EISDIR ||
           error == -ENOTDIR || error == -ELOOP || error == -ENAMETOOLONG || error == -EROFS;
}

void driver_open(ADIO_File fd, int rank, int access_mode, int *error_code)
{
    double start = seconds_now();
    struct open_plan plan;
    bool linked = false;
    int error = hints_plan(fd, rank, &plan);

    if (!error && !plan.bypass)
        error = link_establish(fd->comm, &linked, &plan.settings.workflow);
    if (linked)
        error = open_cached(fd, rank, access_mode, &plan);
    if (linked ? error == -ERR_NOT_CACHEABLE : !error)
        *error_code = plain_open(fd, rank, access_mode);
    else
        *error_code = error_code_of(error, rank == 0 && !is_everyday(error));
    blocked_end(start, 1);
}

void driver_close(ADIO_File fd, int *error_code)
{
    struct open_file *file = file_of(fd);

    *error_code = MPI_SUCCESS;
    if (!file)
        return;

    double start = seconds_now();
    *error_code = file_error_agreed(fd, close_all(fd, file->coupled ? find_outcome(fd) : OUTCOME_NOTHING));
    if (file->failure)
        *error_code = file->failure;
    ADIOI_Free(file);
    fd->fs_ptr = NULL;
    blocked_end(start, 1);
}

static int claim_and_delete(const char *path)
{
    struct file_claims claims = {0};
    int error = 0;
    const struct settings *settings = link_settings(&error);

    MPIR_Ext_cs_exit();
    error = client_before_change(link_client(), settings, path, OUTCOME_REMOVED, &claims);
    if (!error)
        error = client_delete(link_client(), path);
    if (settings->workflow)
        client_after_change(link_client(), path, error ? OUTCOME_NOTHING : OUTCOME_REMOVED, &claims);
    MPIR_Ext_cs_enter();
    return error;
}

void driver_delete(const char *path, int *error_code)
{
    int error = 0;

    if (link_client())
        error = claim_and_delete(path);
    else if (unlink(path) != 0)
        error = explain(-errno, "cannot delete %s: %s.", path, strerror(errno));
    *error_code = error_code_of(error, !is_everyday(error));
}
