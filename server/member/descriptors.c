#include "server/member/descriptors.h"

#include "common/direct_calls.h"
#include "server/member/private.h"
#include "server/runtime/calls.h"
#include "server/runtime/disk.h"

#define FLUSHES_AT_ONCE 64

struct descriptors {
    struct member *holding;
    size_t count;
    size_t limit;
    struct offer *offers;
};

void descriptors_start(struct server *server, size_t limit)
{
    server->descriptors = NEW(struct descriptors);
    server->descriptors->limit = limit;
}

void offer_make(struct server *server, struct offer *offer)
{
    offer->token = server_new_number(server);
    DL_APPEND(server->descriptors->offers, offer);
}

void offer_withdraw(struct server *server, struct offer *offer)
{
    DL_DELETE(server->descriptors->offers, offer);
}

struct offer *offer_find(const struct server *server, uint64_t token)
{
    struct offer *offer;

    DL_SEARCH_SCALAR(server->descriptors->offers, offer, token, token);
    return offer;
}

struct flush_batch {
    struct server *server;
    uint64_t files[FLUSHES_AT_ONCE];
};

static void flush_one(void *arg, size_t index)
{
    struct flush_batch *batch = arg;
    uint64_t file = batch->files[index];

    peer_call(batch->server, file_home(file), TO_PEER(needs_descriptor, file), NULL);
}

/* Has the oldest files without a writer flushed: those in `lane`, or in any lane if that is NULL. */
static void flush_oldest(struct server *server, const uint64_t *lane)
{
    struct flush_batch batch = {.server = server};
    size_t count = 0;

    for (const struct member *member = server->descriptors->holding; member && count < FLUSHES_AT_ONCE;
         member = member->holding.next) {
        if (member->write_handles == 0 && (!lane || member->lane == *lane))
            batch.files[count++] = member->id;
    }
    task_for_each(count, flush_one, &batch);
}

int descriptors_make_room(struct server *server, uint64_t lane, const char *path)
{
    const struct descriptors *descriptors = server->descriptors;
    const size_t hard_limit = descriptors->limit + FLUSHES_AT_ONCE;

    if (descriptors->count < descriptors->limit)
        return 0;
    flush_oldest(server, &lane);
    if (descriptors->count >= hard_limit)
        flush_oldest(server, NULL);
    if (descriptors->count < hard_limit)
        return 0;
    return explain(
        -EMFILE,
        "cannot open %s: the server holds %zu files that are open for writing or cannot be flushed. "
        "Raise `ulimit -n` before it starts",
        path, descriptors->count);
}

void member_hold(struct member *member, int *fd, uint64_t lane)
{
    struct descriptors *descriptors = member->server->descriptors;

    if (member->fd >= 0)
        return;
    member->fd = *fd;
    member->lane = lane;
    *fd = -1;
    DL_APPEND2(descriptors->holding, member, holding.prev, holding.next);
    descriptors->count++;
}

struct search {
    char *path;
    struct file_key key;
    int fd;
    uint64_t device;
};

static int find_by_path(void *arg)
{
    struct search *search = arg;
    struct file_facts facts;

    search->fd = direct_open(AT_FDCWD, search->path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    if (search->fd < 0)
        return search->fd;
    if (file_examine(search->fd, &facts) != 0 || !file_key_equal(&facts.key, &search->key)) {
        close(search->fd);
        return -EXDEV;
    }
    search->device = facts.device;
    return 0;
}

int member_hold_by_path(struct member *member)
{
    struct server *server = member->server;

    if (member->fd >= 0)
        return 0;
    if (server->descriptors->count >= server->descriptors->limit)
        return -EMFILE;
    struct search search = {.path = must_have(strdup(member->path)), .key = member->key};
    /* The file system's own lane is not known yet. */
    const int error = disk_run(server, member->key.system, find_by_path, &search);
    free(search.path);
    if (!error && member->is_marked)
        member_hold(member, &search.fd, search.device);
    if (!error && search.fd >= 0)
        disk_close_later(server, search.device, search.fd);
    return error;
}

int member_let_go(struct member *member)
{
    struct descriptors *descriptors = member->server->descriptors;
    const int fd = member->fd;

    if (fd < 0)
        return -1;
    DL_DELETE2(descriptors->holding, member, holding.prev, holding.next);
    descriptors->count--;
    member->fd = -1;
    return fd;
}

struct member *member_next_holding(const struct server *server, const struct member *member)
{
    return member ? member->holding.next : server->descriptors->holding;
}

const char *descriptors_newest_path(const struct server *server)
{
    const struct member *oldest = server->descriptors->holding;

    return oldest ? oldest->holding.prev->path : NULL;
}
