/* Moves an open from a draft to the real file, when the draft has been made real or cannot serve a call. */
#include "client/draft.h"
#include "client/draft_state.h"

#include "client/deferred.h"
#include "common/clock.h"
#include "common/direct_calls.h"
#include "common/file_time.h"
#include "common/log.h"
#include "common/mark.h"

#include <signal.h>
#include <stdlib.h>

#define STOP_POLL_SECONDS 0.02

static int open_real(struct open_draft *draft, const char *path, const int *found, bool is_deleted,
                     struct client_file **real)
{
    struct client *client = draft->file.client;
    struct settings *settings = calloc(1, sizeof *settings);

    if (!settings)
        return -ENOMEM;
    settings->flush = is_deleted ? FLUSH_OFF : draft->ticket.flush;
    settings->source.flush = SOURCE_HINT;
    const int error = client_open(client,
                                  &(struct open_request){.path = path,
                                                         .flags = draft->ticket.flags,
                                                         .settings = settings,
                                                         .stripes = {.first_ost = -1},
                                                         .kind = draft->file.kind,
                                                         .stays_demoted = true,
                                                         .found = found},
                                  real);
    free(settings);
    return error;
}

static int take_bytes(struct client_file *real, const struct draft_status *status, char *bytes)
{
    if (status->size == 0)
        return 0;
    return client_write(real, &(struct piece){.length = status->size, .memory = bytes, .count = 1}, 1)
               ?: client_act(real->client, real->fd, FILE_SET_TIME, (uint64_t)status->mtime_ns, NULL);
}

static int leave_with_server(struct open_draft *draft, struct client_file **real)
{
    struct link *link = &draft->file.client->link;
    int fds[MAX_DESCRIPTORS] = {-1, -1};
    struct draft_reply reply;
    struct answer answer = {.fields = &reply, .size = sizeof reply, .wants_tail = true, .fds = fds};
    struct held_error held;
    int error = link_call(link, CALL(draft_call, draft->file.handle, {.action = DRAFT_LEAVE}), &answer);

    if (error)
        return error;
    char *path = answer.tail;
    draft->may_be_shared = !reply.is_handed_over;
    error = fds[0] < 0 && !link_is_remote(link)
                ? -EMFILE
                : open_real(draft, path, fds[0] < 0 ? NULL : fds, !reply.status.links, real);
    if (!error && reply.is_handed_over)
        error = take_bytes(*real, &reply.status, path + strlen(path) + 1);
    if (!error && draft->pointer != 0)
        error = client_pointer_set(*real, draft->pointer);
    error_hold(&held, error);
    if (error && *real)
        client_close(*real);
    if (!error || reply.is_handed_over)
        link_call(link, CALL(draft_call, draft->file.handle, {DRAFT_HANDED_OVER, .flags = error != 0}), NULL);
    if (fds[0] >= 0)
        close(fds[0]);
    if (!error && !reply.status.links)
        draft->hidden = path;
    else
        free(path);
    return error_restore(&held);
}

/* A file that was open for writing has a flaw that names its draft. */
static bool is_made_of(const struct open_draft *draft, int fd)
{
    struct disk_state disk;
    struct mark mark;
    enum flaw flaw;

    if (draft->ticket.flags & OPEN_WRITE)
        return mark_read_with_flaw(fd, &mark, &flaw) == -ENODATA && flaw == FLAW_UNCLOSED &&
               mark.run == client_run(draft->file.client) && mark.file == draft->opened.id;
    return file_describe(fd, NULL, &disk) == 0 && disk.size == draft->opened.size &&
           disk.mtime_ns / NANOSECONDS == draft->opened.mtime_ns / NANOSECONDS;
}

/* Servers that have stopped in order have made the draft real, so this looks for it on the disk. */
static int leave_without_server(struct open_draft *draft, struct client_file **real)
{
    const struct client *client = draft->file.client;

    while (client->control && client->control->closed && control_has_server(client->control))
        sleep_seconds(STOP_POLL_SECONDS);
    const int fd = client->control && !client->control->closed
                       ? -EIO
                       : direct_open(AT_FDCWD, draft->file.path, O_PATH, 0);
    const int error =
        fd >= 0 && is_made_of(draft, fd) ? client_open_settled(&draft->file, fd, real) : link_lost();

    if (fd >= 0)
        close(fd);
    return error;
}

/* Signals are blocked meanwhile, since a handler could need the same file. */
int draft_leave(struct client_file *file)
{
    struct open_draft *draft = file->draft;
    struct client_file *real = NULL;
    sigset_t all;
    sigset_t before;
    int error = 0;

    if (draft->real)
        return -ERR_MADE_REAL;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pthread_mutex_lock(&draft->leaving);
    if (!draft->real)
        error = client_is_live(file->client) ? leave_with_server(draft, &real)
                                             : leave_without_server(draft, &real);
    if (!error && real)
        draft->real = real;
    pthread_mutex_unlock(&draft->leaving);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error ? error : -ERR_MADE_REAL;
}

int client_make_real(struct client_file *file)
{
    const int error = file->draft ? draft_leave(file) : 0;

    return error == -ERR_MADE_REAL ? 0 : error;
}
