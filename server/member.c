/* Members, and the metadata service's host. */
#include "server/member.h"

#include <fcntl.h>
#include <sys/resource.h>

#define OTHER_DESCRIPTORS 256

static uint32_t slot_number(const struct member *member)
{
    return (uint32_t)(member->slot - member->server->control->slots);
}

static void send_metadata(void *server, int to, const void *bytes, size_t length)
{
    peer_post(server, to, with_tail(TO_PEER(metadata, 0), bytes, length));
}

int on_metadata(struct request *request, const struct metadata_message *message)
{
    (void)message;
    must(metadata_receive(request->server->metadata, request->peer, request->tail, request->tail_length));
    return 0;
}

static void settle_for_metadata(void *server, void *owner __attribute__((unused)))
{
    settle(server);
}

static void write_lease(void *arg, void *owner, uint64_t range_index, bool held)
{
    struct server *server = arg;
    struct member *member = owner;

    if (held)
        APPEND(member->leases, member->lease_count, range_index);
    for (size_t i = member->lease_count; !held && i-- > 0;) {
        if (member->leases[i] == range_index)
            member->leases[i] = member->leases[--member->lease_count];
    }
    if (member->slot)
        control_set_lease(server->control, slot_number(member), range_index, held);
}

void member_invalidate(struct member *member)
{
    member->invalidations++;
    if (member->slot)
        atomic_fetch_add(&member->slot->invalidations, 1);
}

static void invalidate(void *server, void *member)
{
    (void)server;
    member_invalidate(member);
}

static void release(void *arg, void *owner, const struct extent *piece)
{
    struct server *server = arg;
    struct member *member = owner;

    member_unshelve(member);
    member->bytes[control_tier(server->control, piece->address)] -= piece->length;
    if (piece->stamp > member->flushed)
        member->dirty -= piece->length;
    pool_release(&server->pool, piece->address, piece->length);
}

int members_init(struct server *server)
{
    struct metadata_host host = {server->rank, server,     send_metadata, settle_for_metadata,
                                 write_lease,  invalidate, release};
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    getrlimit(RLIMIT_NOFILE, &limit);
    server->descriptor_limit =
        limit.rlim_cur - min_u64(limit.rlim_cur / 2, OTHER_DESCRIPTORS + limit.rlim_cur / 8);
    server->free_slots = malloc(MAX_SLOTS * sizeof *server->free_slots);
    server->metadata = metadata_create(&host, server->space.index, server->settings.index_memory);
    return server->free_slots && server->metadata ? 0 : -ENOMEM;
}

struct member *member_find(const struct server *server, uint64_t id)
{
    struct member *member;

    HASH_FIND(hh, server->members, &id, sizeof id, member);
    return member;
}

struct member *member_make(struct server *server, const struct order *order)
{
    struct member *member = NEW(struct member);
    struct order_tail tail = order_tail(order);

    *member = (struct member){.server = server,
                              .id = order->file,
                              .key = order->key,
                              .path = must_have(strdup(tail.path)),
                              .solo = order->flags & ORDER_SOLO,
                              .flushed = order->stamp,
                              .fd = -1};
    member->extents = must_have(metadata_file_open(server->metadata, member->id, tail.shards,
                                                   order->shard_count, member->solo, member));
    HASH_ADD(hh, server->members, id, sizeof member->id, member);
    return member;
}

void member_enter(struct member *member)
{
    member->busy++;
}

void member_leave(struct member *member)
{
    if (--member->busy == 0)
        task_wake_all(&member->idle);
}

void member_drop(struct member *member)
{
    struct server *server = member->server;

    member->takes_readers = false;
    member_unshelve(member);
    evict_delist(member);
    while (member->busy > 0)
        task_wait(&member->idle);
    journal_drop(member);
    HASH_DEL(server->members, member);
    evict_delist(member);
    metadata_file_drop(member->extents);
    pool_reclaim(&server->pool);
    member_let_go(member);
    free(member->leases);
    free(member->path);
    free(member);
}

uint64_t member_bytes(const struct member *member)
{
    uint64_t bytes = 0;

    for (int tier = 0; tier < TIER_COUNT; tier++)
        bytes += member->bytes[tier];
    return bytes;
}

void member_show(struct member *member)
{
    if (!member->slot)
        return;
    atomic_store(&member->slot->epoch, member->epoch);
    atomic_store(&member->slot->flags, (member->solo ? SLOT_SOLO : 0) | (member->marked ? SLOT_WRITABLE : 0));
}

static void show_leases(struct member *member, bool held)
{
    for (size_t i = 0; i < member->lease_count; i++)
        control_set_lease(member->server->control, slot_number(member), member->leases[i], held);
}

int member_take_slot(struct member *member)
{
    struct server *server = member->server;

    if (member->slot)
        return 0;
    if (server->free_slot_count == 0 && server->slots_made == MAX_SLOTS)
        return explain(-ENFILE, "cannot open %s: a server takes %d open files at most. Close some",
                       member->path, MAX_SLOTS);
    uint32_t number =
        server->free_slot_count ? server->free_slots[--server->free_slot_count] : server->slots_made++;
    member->slot = &server->control->slots[number];
    atomic_store(&member->slot->size, member->size);
    member_show(member);
    show_leases(member, true);
    return 0;
}

void member_release_slot(struct member *member)
{
    struct server *server = member->server;

    show_leases(member, false);
    server->free_slots[server->free_slot_count++] = slot_number(member);
    member->slot = NULL;
}

int member_hold(struct member *member, int fd)
{
    if (member->fd >= 0)
        return 0;
    member->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (member->fd < 0)
        return -errno;
    DL_APPEND(member->server->holding, member);
    member->server->descriptors++;
    return 0;
}

static int close_file(void *fd)
{
    close(*(int *)fd);
    return 0;
}

void member_let_go(struct member *member)
{
    struct disk_state disk;
    int fd = member->fd;

    if (fd < 0)
        return;
    lead_free(member);
    DL_DELETE(member->server->holding, member);
    member->server->descriptors--;
    member->fd = -1;
    /* The last close of a deleted file frees its blocks, which takes a while. */
    if (file_describe(fd, NULL, &disk) == 0 && disk.links == 0 && disk.size > 0)
        task_offload(close_file, &fd);
    else
        close(fd);
}

struct answer {
    struct event done;
    int status;
    uint64_t conflict;
    struct range window;
    struct extent *extents;
    size_t count;
};

static void committed(void *arg, int status, uint64_t conflict)
{
    struct answer *answer = arg;

    answer->status = status;
    answer->conflict = conflict;
    event_set(&answer->done);
}

int member_commit(struct member *member, uint64_t *conflict)
{
    struct answer answer = {0};

    settle(member->server);
    member_enter(member);
    metadata_commit(member->extents, committed, &answer);
    event_wait(&answer.done);
    member_leave(member);
    *conflict = answer.conflict;
    return answer.status;
}

static void found(void *arg, int status, struct range window, const struct extent *extents, size_t count)
{
    struct answer *answer = arg;

    answer->status = status;
    answer->window = window;
    answer->count = status ? 0 : count;
    answer->extents = status ? NULL : must_copy(extents, count * sizeof *extents);
    event_set(&answer->done);
}

int member_lookup(struct member *member, struct range *window, size_t limit, struct extent **extents,
                  size_t *count)
{
    struct answer answer = {0};

    member_enter(member);
    metadata_lookup(member->extents, *window, limit, found, &answer);
    event_wait(&answer.done);
    member_leave(member);
    *window = answer.window;
    *extents = answer.extents;
    *count = answer.count;
    return answer.status;
}
