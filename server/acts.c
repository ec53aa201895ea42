/* What the guard and the tool ask about files that need not be open. */
#include "server/home.h"
#include "server/member.h"

#include <sys/stat.h>

int laminate_on_disk(int fd, const char *path)
{
    struct disk_state disk;
    char link[FILE_LINK_PATH_MAX];
    int error = file_describe(fd, NULL, &disk);

    file_link_path(fd, link);
    if (!error && chmod(link, disk.mode & ALLPERMS & ~(mode_t)(S_IWUSR | S_IWGRP | S_IWOTH)) != 0)
        error = -errno;
    return error ? explain(error, "cannot make %s read-only: %s", path, strerror(-error)) : 0;
}

int on_act(struct request *request, const struct act_message *message)
{
    struct server *server = request->server;
    struct home_act_message act = {.argument = message->argument, .action = message->action};
    char path[PATH_MAX] = "";
    int error = message->action < FILE_ACTION_COUNT ? request_check_file(request) : -EINVAL;

    if (!error)
        error = file_describe(request->fd, &act.key, &act.disk);
    if (error)
        return error;
    if (message->action == FILE_DOOMED && S_ISREG(act.disk.mode) && act.disk.links == 1 && act.disk.size > 0)
        previous_keep(server, request->fd, &act.key);
    if (message->action == FILE_DOOMED || !S_ISREG(act.disk.mode))
        return reply_with(request, &(struct act_reply){0}, sizeof(struct act_reply));
    if (message->action == FILE_UNLINKED && act.disk.links == 1 && previous_is_kept(server, &act.key))
        act.disk.links = 0;
    if (message->action == FILE_RENAMED && file_current_path(request->fd, path) != 0)
        *path = '\0';
    error = peer_call(server, file_key_home(&act.key, server->count),
                      (struct peer_message){MESSAGE_home_act, &act, path, strlen(path)}, &request->reply);
    if (error || message->action != FILE_LAMINATE)
        return error;
    file_current_path(request->fd, path);
    return laminate_on_disk(request->fd, path);
}

static int wait_if_due(struct home_file *file)
{
    if (!file->marked || flush_is_automatic(file) || file->flush.running || file->flush.wanted)
        return flush_and_wait(file);
    if (file->flush.error)
        return explain(file->flush.error, "%s", file->flush.why);
    return explain(-EAGAIN,
                   "%s is not on disk, and no flush is due: its mode is '%s'. Run `univistor flush`.",
                   file->path, flush_mode_name(file->mode));
}

static int release(struct home_file *file)
{
    int error = flush_and_wait(file);

    if (error || file->gone)
        return error;
    file->scratch = false;
    if (!file->marked) {
        home_forget(file);
        home_review(file);
        return 0;
    }
    /* It is still open for writing, so only what is flushed can go. */
    file->epoch++;
    home_order(file, (struct order){.kind = ORDER_RELEASE, .flags = ORDER_MARKED | ORDER_FORGETS});
    return home_order_lead(file, (struct order){.kind = ORDER_YIELD}).status;
}

static int truncate_file(struct home_file *file, uint64_t size, bool *done)
{
    int error = size > OFFSET_LIMIT ? -EFBIG : 0;

    flush_interrupt(file);
    *done = file->marked;
    if (error || file->gone)
        return error;
    if (file->marked)
        error = home_resize(file, size, false);
    else
        home_forget(file);
    if (!error)
        home_review(file);
    return error;
}

static int act_on(struct home_file *file, const struct home_act_message *message, const char *path,
                  bool *known)
{
    switch ((enum file_action)message->action) {
    case FILE_WAIT:
        return wait_if_due(file);
    case FILE_FLUSH:
        return flush_and_wait(file);
    case FILE_RELEASE:
        return release(file);
    case FILE_UNLINKED:
        file->unlinked = message->disk.links == 0;
        home_review(file);
        return 0;
    case FILE_RENAMED:
        return *path ? home_rename(file, path) : 0;
    case FILE_TRUNCATE:
        return truncate_file(file, message->argument, known);
    case FILE_LAMINATE:
        if (file->writers > 0)
            return explain(-EBUSY, "cannot laminate %s: it is open for writing. Wait for its close",
                           file->path);
        file->laminated = true;
        return 0;
    default:
        return 0;
    }
}

int on_home_act(struct request *request, const struct home_act_message *message)
{
    struct home_file *file = home_enter_by_key(request->server, &message->key);
    struct act_reply reply = {.size = message->disk.size};
    bool known = file != NULL;
    int error = 0;

    if (file) {
        error = act_on(file, message, request->tail, &known);
        reply.marked = file->marked;
        if (message->action == FILE_QUERY)
            reply.size = max_u64(reply.size, file->marked ? home_size(file) : 0);
        home_leave(file);
    }
    reply.known = known;
    return error ? error : reply_with(request, &reply, sizeof reply);
}

struct move {
    uint64_t file;
    char *path;
};

static void tell_home_of_moves(struct server *server)
{
    struct move *moves = NULL;
    size_t count = 0;
    char path[PATH_MAX];

    for (struct member *member = server->holding; member; member = member->next) {
        if (member->lead && file_current_path(member->fd, path) == 0 && strcmp(path, member->path) != 0)
            APPEND(moves, count, (struct move){member->id, must_have(strdup(path))});
    }
    for (struct move *move = moves; count > 0; move++, count--) {
        peer_call(server, file_home(move->file),
                  with_tail(TO_PEER(home_notice, move->file, NOTE_MOVED), move->path, strlen(move->path)),
                  NULL);
        free(move->path);
    }
    free(moves);
}

int on_folder_renamed(struct request *request, const struct folder_renamed_message *message)
{
    (void)message;
    if (request->connection)
        replies_free(request->server, peer_call_all(request->server, TO_PEER(folder_renamed, 0)));
    else
        tell_home_of_moves(request->server);
    return 0;
}
