/* Reads: where a file's bytes are, and the bytes themselves for those who cannot reach them. */
#include "server/member.h"

struct lookup {
    struct request *request;
    const void *before;
    size_t before_length;
    struct event done;
    int status;
};

/* The reply is made here, at the fence that the extents belong to. */
static void found(void *arg, int status, struct range window, const struct extent *extents, size_t count)
{
    struct lookup *lookup = arg;

    if (status == 0) {
        char *room = reply_room(lookup->request, lookup->before_length + sizeof(struct lookup_reply) +
                                                     count * sizeof *extents);
        struct lookup_reply *reply = mempcpy(room, lookup->before, lookup->before_length);
        *reply = (struct lookup_reply){window, atomic_load(&lookup->request->server->control->fence)};
        if (count > 0)
            memcpy(reply + 1, extents, count * sizeof *extents);
    }
    lookup->status = status;
    event_set(&lookup->done);
}

static bool is_sound(struct range range)
{
    return range.start < range.end && range.end <= OFFSET_LIMIT;
}

int reply_with_lookup(struct request *request, struct member *member, const struct lookup_message *asked,
                      const void *before, size_t before_length)
{
    struct lookup lookup = {.request = request, .before = before, .before_length = before_length};

    member_enter(member);
    metadata_lookup(member->extents, asked->range, min_u64(asked->limit, MAX_LOOKUP_EXTENTS), found, &lookup);
    event_wait(&lookup.done);
    member_leave(member);
    return lookup.status;
}

int on_lookup(struct request *request, const struct lookup_message *message)
{
    struct handle *handle = handle_find(request, message->handle);

    if (!handle)
        return -EBADF;
    if (!is_sound(message->range) || message->limit == 0)
        return -EINVAL;
    return reply_with_lookup(request, handle->member, message, "", 0);
}

int member_damage(const struct member *member, struct range range, int error)
{
    return explain(error, "bytes %ju to %ju of %s are damaged in the cache on %s: %s. Write them again",
                   (uintmax_t)range.start, (uintmax_t)range.end, member->path, member->server->host,
                   error == -EBADMSG ? "their checksum is wrong" : strerror(-error));
}

/* One walk finds the gaps, and a second copies what is between them. */
struct fetch {
    struct member *member;
    bool direct;
    uint64_t position;
    struct fetch_gap *gaps;
    uint32_t gap_count;
    uint64_t bytes;
    uint64_t address; /* Of those bytes, if they are one piece; else ADDRESS_NONE. */
    char *into;
};

static bool is_gap(const struct fetch *fetch, const struct extent *piece)
{
    return piece->stamp == 0 ||
           (fetch->direct && control_tier(fetch->member->server->control, piece->address) == TIER_BB);
}

static int find_gaps(void *arg, const struct extent *piece)
{
    struct fetch *fetch = arg;

    if (is_gap(fetch, piece)) {
        uint64_t place =
            piece->stamp ? control_position(fetch->member->server->control, piece->address) : UINT64_MAX;
        APPEND(fetch->gaps, fetch->gap_count,
               (struct fetch_gap){fetch->position, piece->offset, piece->length, place});
    } else {
        fetch->address = fetch->bytes == 0 ? piece->address : ADDRESS_NONE;
        fetch->bytes += piece->length;
    }
    fetch->position += piece->length;
    return 0;
}

static int copy_bytes(void *arg, const struct extent *piece)
{
    struct fetch *fetch = arg;

    if (is_gap(fetch, piece))
        return 0;
    int error = pool_read(&fetch->member->server->pool, piece->address, piece->length, fetch->member->id,
                          piece->offset, fetch->into);
    fetch->into += piece->length;
    return error ? member_damage(fetch->member, extent_range(piece), error) : 0;
}

static int walk_ranges(const struct request *request, extent_visitor visit, struct fetch *fetch)
{
    const struct range *ranges = (const struct range *)request->tail;
    int error = 0;

    for (size_t i = 0; !error && i < request->tail_length / sizeof *ranges; i++)
        error = extent_map_walk(metadata_own(fetch->member->extents), ranges[i], visit, fetch);
    return error;
}

static int check_ranges(const struct request *request)
{
    const struct range *ranges = (const struct range *)request->tail;
    uint64_t total = 0;

    for (size_t i = 0; i < request->tail_length / sizeof *ranges; i++) {
        if (!is_sound(ranges[i]))
            return -EINVAL;
        total += ranges[i].end - ranges[i].start;
        if (total > MAX_FETCH_BYTES)
            return -EMSGSIZE;
    }
    return 0;
}

/* Bytes on their way to another server, apart from the reply. */
struct shipment {
    struct server *server;
    int to;
    int tag;
    uint64_t length;
    uint64_t address; /* In DRAM, where they are held on to meanwhile, */
    char *copy;       /* unless they are here. */
};

static void ship(void *arg)
{
    struct shipment *shipment = arg;
    struct pool *pool = &shipment->server->pool;

    peers_send_bulk(shipment->server, shipment->to, shipment->tag,
                    shipment->copy ? shipment->copy : pool->memory + shipment->address, shipment->length);
    if (!shipment->copy) {
        pool_release(pool, shipment->address, shipment->length);
        pool_reclaim(pool);
    }
    free(shipment->copy);
    free(shipment);
}

static int send_apart(struct request *request, struct fetch *fetch, int tag)
{
    struct server *server = request->server;
    struct shipment shipment = {server, request->peer, tag, fetch->bytes, fetch->address, NULL};
    int error = 0;

    if (fetch->address != ADDRESS_NONE && control_tier(server->control, fetch->address) == TIER_DRAM) {
        pool_retain(&server->pool, fetch->address, fetch->bytes);
    } else {
        fetch->into = shipment.copy = must_have(malloc(fetch->bytes));
        error = walk_ranges(request, copy_bytes, fetch);
    }
    if (error)
        free(shipment.copy);
    else
        task_start(ship, must_copy(&shipment, sizeof shipment));
    return error;
}

static int answer_fetch(struct request *request, struct fetch *fetch, int tray)
{
    const struct fetch_reply reply = {fetch->gap_count, tray && !request->connection && fetch->bytes > 0 &&
                                                            fetch->bytes <= TRAY_BYTES};
    const size_t gap_bytes = fetch->gap_count * sizeof *fetch->gaps;

    fetch->into = reply_room(request, sizeof reply + gap_bytes + (reply.in_tray ? 0 : fetch->bytes));
    fetch->into = mempcpy(fetch->into, &reply, sizeof reply);
    if (fetch->gaps)
        fetch->into = mempcpy(fetch->into, fetch->gaps, gap_bytes);
    return reply.in_tray ? send_apart(request, fetch, tray) : walk_ranges(request, copy_bytes, fetch);
}

int on_fetch(struct request *request, const struct fetch_message *message)
{
    struct server *server = request->server;
    struct fetch fetch = {.member = member_find(server, message->file), .direct = message->direct};
    int error = message->server < (uint32_t)server->count ? check_ranges(request) : -EINVAL;

    if (error)
        return error;
    if (message->server != (uint32_t)server->rank)
        return relay_fetch(request, message);
    if (!fetch.member)
        return -EBADF;
    settle(server);
    error = walk_ranges(request, find_gaps, &fetch);
    if (!error)
        error = answer_fetch(request, &fetch, message->tray);
    free(fetch.gaps);
    return error;
}
