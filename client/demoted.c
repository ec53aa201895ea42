#include "client/demoted.h"

#include "client/draft.h"
#include "client/keep_alone.h"
#include "client/state.h"
#include "common/clock.h"
#include "common/direct_calls.h"
#include "common/log.h"
#include "common/mark.h"
#include "common/whole_io.h"

#include <signal.h>

#define STOP_POLL_SECONDS 0.02

bool client_is_demoted(const struct client_file *file)
{
    file = as_it_is(file);
    return file->is_settled || slot_flags(file) & SLOT_DEMOTED;
}

bool client_is_marked(const struct client_file *file)
{
    return slot_flags(as_it_is(file)) & SLOT_WRITABLE;
}

/* This makes a connection of its own, since it may run in a signal handler. */
static int ask_for_demotion(const struct client_file *file)
{
    const struct client_identity tool = {.role = ROLE_TOOL, .node_size = 1};
    struct client *client;
    int error = client_connect(&file->client->settings, &tool, 0, &client);

    if (error)
        return error;
    error = client_act(client, file->fd, FILE_DEMOTE, 0, NULL);
    client_disconnect(client);
    return error;
}

/* The bridge hangs up only when its server has ended, and a good stop takes the roster down before that. */
static int check_stop_from_afar(const struct client_file *file)
{
    struct mark mark;

    if (run_has_roster(file->client->settings.state_dir, client_run(file->client)))
        return link_lost_bridge();
    file_renew_and_wait(file->fd);
    return mark_read(file->fd, &mark) == -ENODATA ? 0 : link_lost_bridge();
}

/* Servers that are stopping take no more requests, but flush all that they have. */
static int await_stop(const struct client_file *file)
{
    struct mark mark;
    int found;

    if (is_remote(file))
        return check_stop_from_afar(file);
    while ((found = mark_read(file->fd, &mark)) == 0 && control_has_server(file->client->control))
        sleep_seconds(STOP_POLL_SECONDS);
    if (found == 0)
        found = mark_read(file->fd, &mark);
    return found == -ENODATA && (file->client->control->closed || !client_is_marked(file)) ? 0 : link_lost();
}

int client_demote(struct client_file *file)
{
    SERVE_DRAFT(file, draft_leave(file));
    int error = file->is_settled || !client_is_live(file->client) ? 0 : ask_for_demotion(file);

    if (!file->is_settled && !client_is_live(file->client))
        error = await_stop(file);
    if (!error)
        file->is_settled = true;
    return error;
}

static int writing_descriptor(struct client_file *file)
{
    const struct keeper *keeper = file->client->link.keeper;
    int known = file->writing_fd;
    const int error = client_demote(file);

    if (error || known >= 0)
        return error ? error : known;
    const int fd = keeper->hide(file_reopen(file->fd, O_WRONLY));
    if (fd < 0 || atomic_compare_exchange_strong(&file->writing_fd, &known, fd))
        return fd;
    keeper->close(fd);
    return known;
}

static int failed(const struct client_file *file, const char *verb, int error)
{
    return error ? explain(error, "cannot %s %s: %s", verb, file->path, explanation(error)) : 0;
}

int demoted_write(struct client_file *file, const struct piece *pieces, size_t count)
{
    const int fd = writing_descriptor(file);
    int error = fd < 0 ? fd : 0;

    for (const struct piece *piece = pieces; !error && piece < pieces + count; piece++) {
        for (uint64_t i = 0; !error && i < piece->count; i++)
            error = write_fully(fd, piece->memory + (int64_t)i * piece->memory_stride, piece->length,
                                piece->offset + i * piece->stride);
    }
    return failed(file, "write to", error);
}

int demoted_read(struct client_file *file, const struct piece *pieces, size_t count, uint64_t *done)
{
    const int error = client_demote(file);

    for (const struct piece *piece = pieces; !error && piece < pieces + count; piece++) {
        for (uint64_t i = 0; i < piece->count; i++) {
            const int64_t got = read_fully(file->fd, piece->memory + (int64_t)i * piece->memory_stride,
                                           piece->length, piece->offset + i * piece->stride);
            if (got < 0)
                return failed(file, "read", (int)got);
            *done += (uint64_t)got;
            if ((uint64_t)got < piece->length)
                return 0;
        }
    }
    return failed(file, "read", error);
}

int demoted_size(struct client_file *file, uint64_t *size)
{
    struct stat status;
    int error = client_demote(file);

    error = error ? error : direct_fstat(file->fd, &status);
    *size = error ? 0 : (uint64_t)status.st_size;
    return failed(file, "get the size of", error);
}

int demoted_resize(struct client_file *file, uint64_t size, bool grow_only)
{
    uint64_t now = 0;
    const int error = grow_only ? demoted_size(file, &now) : 0;

    if (error || (grow_only && now >= size))
        return error;
    const int fd = writing_descriptor(file);
    if (fd < 0)
        return failed(file, "resize", fd);
    /* Unlike a truncation, this cuts off nothing that another process has just written. */
    if (grow_only && fallocate(fd, 0, (off_t)size - 1, 1) == 0)
        return 0;
    return failed(file, "resize", direct_result(ftruncate(fd, (off_t)size)));
}

int demoted_sync(struct client_file *file)
{
    const int fd = file->ticket->flags & OPEN_WRITE ? writing_descriptor(file) : file->fd;

    return failed(file, "sync", fd < 0 ? fd : direct_result(fsync(fd)));
}

/* The kernel grants a write lease only on a file's sole descriptor. If another process opens the file while
 * the lease lasts, this one is sent a signal, so that is set to one that does nothing. */
bool is_sole_descriptor(int fd)
{
    return fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_WRLCK) == 0 &&
           fcntl(fd, F_SETLEASE, F_UNLCK) == 0;
}
