/* A program that deletes checkpoint N-1 after closing N must not be left with neither on disk. So while
 * closed files are still only in the cache, a deleted file keeps a hidden name: see common/kept.h. */
#include "server/home.h"

#include "common/kept.h"
#include "common/mark.h"

#include <math.h>

#define WATCH_SECONDS 0.1

struct previous {
    struct file_key key;
    uint64_t id;
    double deleted_at;
    struct kept_place place;
    UT_hash_handle hh;
};

/* Ages in seconds, since servers share no clock. */
struct backlog {
    double oldest;    /* Of the closed files that wait for the disk; negative if there is none. */
    double discarded; /* Since a file was deleted before it got there. */
    bool short_of_space;
};

int on_backlog(struct request *request, const struct backlog_message *message)
{
    const struct server *server = request->server;
    const double now = seconds_now();
    struct backlog backlog = {-1, now - server->flushes.discarded_at, server->flushes.short_of_space > 0};

    (void)message;
    for (const struct home_file *file = server->flushes.marked; file; file = file->marked_next) {
        if (file->writers == 0 && !file->unlinked && file->mode != FLUSH_OFF)
            backlog.oldest = fmax(backlog.oldest, now - file->closed_at);
        if (backlog.oldest >= 0 && !message->exact)
            break;
    }
    return reply_with(request, &backlog, sizeof backlog);
}

static struct backlog ask_backlog(struct server *server, bool exact)
{
    struct packet **replies = peer_call_all(server, TO_PEER(backlog, exact));
    struct backlog all = {-1, INFINITY, false};

    for (int rank = 0; rank < server->count; rank++) {
        const struct backlog *one = (const void *)replies[rank]->body;
        all = (struct backlog){fmax(all.oldest, one->oldest), fmin(all.discarded, one->discarded),
                               all.short_of_space || one->short_of_space};
    }
    replies_free(server, replies);
    return all;
}

static int drop(void *arg)
{
    const struct previous *previous = arg;

    kept_drop(previous->place, previous->id);
    return 0;
}

/* A successor that was itself deleted before it arrived passes the duty on to the next. But a user who
 * deletes files to make room for a flush must get that room. */
static void watch(void *arg)
{
    struct server *server = arg;

    while (server->previous) {
        task_sleep(WATCH_SECONDS);
        const double asked_at = seconds_now();
        struct backlog backlog = ask_backlog(server, true);

        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow uthash. */
        for (struct previous *oldest; (oldest = server->previous) && oldest->deleted_at < asked_at;) {
            if (backlog.oldest >= fmin(asked_at - oldest->deleted_at, backlog.discarded) &&
                !backlog.short_of_space)
                break;
            task_offload(drop, oldest);
            HASH_DEL(server->previous, oldest);
            free(oldest);
        }
    }
}

void previous_keep(struct server *server, int fd, const struct file_key *key)
{
    struct mark mark;

    if (!server->settings.keep_previous || mark_read(fd, &mark) != -ENODATA)
        return;
    struct backlog backlog = ask_backlog(server, false);
    if (backlog.oldest < 0 || backlog.short_of_space || previous_is_kept(server, key))
        return;
    struct previous *previous = NEW(struct previous);
    *previous = (struct previous){.key = *key,
                                  .id = (uint64_t)server->rank << FILE_NUMBER_BITS | ++server->last_number,
                                  .deleted_at = seconds_now(),
                                  .place = {server->settings.state_dir, server->run}};
    if (kept_add(previous->place, previous->id, fd) != 0) {
        free(previous);
        return;
    }
    if (!server->previous)
        task_start(watch, server);
    HASH_ADD(hh, server->previous, key, sizeof *key, previous);
}

bool previous_is_kept(const struct server *server, const struct file_key *key)
{
    struct previous *previous;

    HASH_FIND(hh, server->previous, key, sizeof *key, previous);
    return previous != NULL;
}
