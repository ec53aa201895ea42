/* The state that all ranks of an open have in common: the size, the sync points, the shared pointer and the
 * lock. */
#include "client/demoted.h"
#include "client/draft.h"
#include "client/remote.h"
#include "client/state.h"

#include "common/direct_calls.h"
#include "common/log.h"

#include <stdlib.h>
#include <string.h>

/* A file opened under a delegation gets its id from `client_announce`, so the call is built after that. */
#define CALL_HOME(file, answer, name, ...)                                                                   \
    (client_announce(file)                                                                                   \
         ?: link_call(&(file)->client->link, CALL(name, (file)->ticket->home.file, __VA_ARGS__), answer))

/* The size that the cache knows of. The file on disk may be longer. */
static int cached_size(struct client_file *file, uint64_t *size)
{
    if (file->delegated && delegation_holds(&file->delegation)) {
        *size = file->delegation.file.size;
        return 0;
    }
    int error = client_announce(file);
    if (error)
        return error;
    if ((atomic_load(&file->slot->flags) & (SLOT_SOLO | SLOT_WRITABLE)) == SLOT_WRITABLE)
        return CALL_HOME(file, ANSWER(*size), size, );
    *size = atomic_load(&file->slot->size);
    return 0;
}

/* The true size is the larger of the cache's and the disk's. The limit is read first, because a flush lifts
 * it after it has cut the file on disk. */
int client_true_size(struct client_file *file, uint64_t cached, uint64_t *size)
{
    struct stat status;
    const uint64_t limit = file->slot ? atomic_load(&file->slot->disk_limit) : UINT64_MAX;
    int error = client_renew_view(file);

    error = error ? error : direct_fstat(file->fd, &status);
    if (error)
        return explain(error, "cannot get the size of %s: %s", file->path, error_text(error));
    *size = max_u64(cached, min_u64((uint64_t)status.st_size, limit));
    return 0;
}

int client_size(struct client_file *file, uint64_t *size)
{
    SERVE_DRAFT(file, draft_size(file, size));
    if (is_remote(file))
        return client_is_demoted(file) ? demoted_size(file, size) : remote_call(file, REMOTE_SIZE, 0, size);
    const int error = control_is_live(file->client->control) ? cached_size(file, size) : link_lost();

    if (error)
        return error;
    return client_is_demoted(file) ? demoted_size(file, size) : client_true_size(file, *size, size);
}

int client_resize(struct client_file *file, uint64_t size, bool grow_only)
{
    SERVE_DRAFT(file, draft_resize(file, size, grow_only));
    if (!(file->ticket->flags & OPEN_WRITE))
        return explain(-EACCES, "cannot resize %s: it is not open for writing", file->path);
    int error = pieces_check(file, &(struct piece){.offset = size, .count = 1}, 1, true);
    error = error ? error : CALL_HOME(file, NULL, resize, size, grow_only);
    return error == -ERR_DEMOTED ? demoted_resize(file, size, grow_only) : error;
}

int client_commit(struct client_file *file, uint64_t *conflict)
{
    return link_call(&file->client->link, CALL(commit, file->handle), ANSWER(*conflict));
}

int client_publish(struct client_file *file, uint64_t *clock)
{
    SERVE_DRAFT(file, (*clock = 0, draft_skip(file)));
    struct control *control = file->client->control;
    uint64_t conflict;

    if (is_remote(file))
        return remote_call(file, REMOTE_PUBLISH, 0, clock);
    int error = control_is_live(control) ? 0 : link_lost();

    if (error == 0 && atomic_exchange(&file->unpublished, false)) {
        error = client_commit(file, &conflict);
        if (error)
            atomic_store(&file->unpublished, true);
    }
    *clock = atomic_load(&control->clock);
    return error;
}

void client_tell(struct client *client, char *words)
{
    if (words && *words && client->is_proxy)
        words = atomic_exchange(&client->words, words);
    else if (words && *words && !atomic_exchange(&client->has_told_of_one_copy, true))
        log_warning("%s", words);
    free(words);
}

int client_call_and_tell(struct client *client, struct call call)
{
    struct answer answer = {.wants_tail = true};
    const int error = link_call(&client->link, call, &answer);

    client_tell(client, answer.tail);
    return error;
}

int client_sync(struct client_file *file, uint64_t clock)
{
    SERVE_DRAFT(file, draft_sync(file));
    if (is_remote(file))
        return client_is_demoted(file) ? demoted_sync(file) : remote_call(file, REMOTE_SYNC, clock, NULL);
    atomic_raise(&file->client->control->clock, clock);
    if (client_is_demoted(file))
        return demoted_sync(file);
    if (!file->leads || !(file->ticket->flags & OPEN_WRITE))
        return 0;
    struct call call = CALL(sync, file->ticket->home.file, file->client->settings.flush_interval,
                            file->ticket->flush == FLUSH_SYNC, file->ticket->wants_copy);
    return file->ticket->flush == FLUSH_SYNC || file->ticket->wants_copy
               ? client_call_and_tell(file->client, call)
               : link_post(&file->client->link, call);
}

int client_pointer_add(struct client_file *file, int64_t amount, int64_t *before)
{
    SERVE_DRAFT(file, draft_pointer(file, amount, false, before));
    return CALL_HOME(file, ANSWER(*before), pointer, file->ticket->home.open, amount, false);
}

int client_pointer_set(struct client_file *file, int64_t value)
{
    SERVE_DRAFT(file, draft_pointer(file, value, true, &(int64_t){0}));
    return CALL_HOME(file, NULL, pointer, file->ticket->home.open, value, true);
}

int client_lock(struct client_file *file)
{
    SERVE_DRAFT(file, draft_leave(file));
    return CALL_HOME(file, NULL, lock, file->ticket->home.open, file->client->link.server.session);
}

int client_unlock(struct client_file *file)
{
    SERVE_DRAFT(file, draft_skip(file));
    uint64_t clock;
    int error = client_publish(file, &clock);
    int unlocked = CALL_HOME(file, NULL, unlock, file->ticket->home.open, file->client->link.server.session);

    return unlocked ? unlocked : error;
}
