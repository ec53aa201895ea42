#include "server/member/stale.h"

#include "common/clock.h"
#include "server/member/member.h"
#include "server/member/private.h"
#include "server/member/slots.h"
#include "server/member/views.h"
#include "server/runtime/calls.h"
#include "server/runtime/disk.h"

static void tell_all(struct server *server, const struct stale_message *message)
{
    if (message->coherence != COHERENT && server->count > server->local_count)
        replies_free(server, peer_call_all(server, (struct peer_message){MESSAGE_stale, message, NULL, 0}));
}

void stale_tell_of_bytes(struct server *server, const struct file_key *key, uint64_t file,
                         struct traits traits, int writer, uint64_t old_size)
{
    tell_all(server, &(struct stale_message){*key, file, 0, traits.coherence, (uint32_t)writer,
                                             old_size > 0 && old_size <= REMEMBERED_BYTES});
}

void stale_tell_of_name(struct server *server, const struct file_facts *facts, uint64_t name)
{
    if (name != 0)
        tell_all(server, &(struct stale_message){facts->key, 0, name, facts->traits.coherence,
                                                 (uint32_t)server->rank, false});
}

struct renewal {
    int fd;
    double wait;
};

static int renew(void *arg)
{
    struct renewal *renewal = arg;

    renewal->wait = file_renew(renewal->fd);
    return 0;
}

static void show(const struct server *server, uint64_t file)
{
    struct member *member = member_find(server, file);

    if (member)
        member_show(member);
}

static void await_view(struct server *server, double seconds)
{
    view_note_wait(server, seconds);
    task_sleep(seconds);
}

/* Without `waits` it does what can be done at once. */
static void renew_view(struct server *server, const struct file_key *key, int fd, uint64_t lane, bool waits)
{
    struct renewal renewal = {fd, 0};
    struct view *view = view_find(server, key);
    const uint64_t changes = view ? view->changes : 0;
    const double wait = view ? view->bytes_until - seconds_now() : 0;

    if (waits && wait > 0)
        await_view(server, wait);
    disk_run(server, lane, renew, &renewal);
    if (!waits && (wait > 0 || renewal.wait > 0))
        return;
    if (renewal.wait > 0 && wait <= 0) {
        await_view(server, renewal.wait);
        disk_run(server, lane, renew, &renewal);
    }
    view = view_find(server, key);
    if (view) {
        view->renewed = max_u64(view->renewed, min_u64(changes, view->changes));
        show(server, view->file);
    }
}

void view_renew(struct server *server, const struct file_key *key, int fd, uint64_t lane)
{
    renew_view(server, key, fd, lane, true);
}

int on_stale(struct request *request, const struct stale_message *message)
{
    struct server *server = request->server;

    if ((int)message->changer == server->rank)
        return 0;
    const bool is_timed = message->coherence == TIMED;
    struct view *view = view_add(server, &message->key, is_timed ? TIMED_SECONDS : CLOSE_TO_OPEN_SECONDS);
    if (is_timed && message->was_small)
        view->bytes_until = seconds_now() + REMEMBERED_SECONDS;
    if (message->name != 0) {
        view->lost_names[view->lost_count++ % LOST_NAMES] = message->name;
        return 0;
    }
    view->file = message->file;
    view->changes++;
    show(server, message->file);

    /* The job's own shell may have no guard, and it is likely on a node that has written the file. */
    struct member *member = member_find(server, message->file);
    if (member && member->fd >= 0) {
        member_pin(member);
        renew_view(server, &message->key, member->fd, member->lane, false);
        member_unpin(member);
    }
    return 0;
}
