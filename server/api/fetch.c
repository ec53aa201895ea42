#include "server/api/fetch.h"

#include "common/fatal.h"
#include "server/api/relay.h"
#include "server/member/drain.h"
#include "server/member/index.h"
#include "server/member/logs.h"
#include "server/runtime/peers.h"
#include "server/runtime/task.h"

/* One walk finds the gaps, and a second plans the copying of what is between them. Both are made under the
 * index mutex, so that they see the same extents. */
struct fetch {
    struct request *request;
    struct member *member;
    uint64_t file;
    bool direct;
    uint64_t position;
    struct fetch_gap *gaps;
    uint32_t gap_count;
    uint64_t bytes;
    uint64_t address; /* Of those bytes, if they are one piece; else ADDRESS_NONE. */
    struct read_plan plan;
    char *into;
};

/* Bytes on their way to another server, apart from the reply. */
struct shipment {
    struct server *server;
    int to;
    int tag;
    uint64_t length;  /* 0 if there are none. */
    uint64_t address; /* In DRAM, where they are pinned meanwhile, */
    char *copy;       /* unless they are here. */
};

static bool is_gap(const struct fetch *fetch, const struct extent *piece)
{
    return piece->stamp == 0 ||
           (fetch->direct && control_tier(fetch->request->server->control, piece->address) == TIER_BB);
}

static int find_gaps(void *arg, const struct extent *piece)
{
    struct fetch *fetch = arg;

    if (is_gap(fetch, piece)) {
        uint64_t place =
            piece->stamp ? control_position(fetch->request->server->control, piece->address) : UINT64_MAX;
        APPEND(fetch->gaps, fetch->gap_count,
               (struct fetch_gap){fetch->position, piece->offset, piece->length, place});
    } else {
        fetch->address = fetch->bytes == 0 ? piece->address : ADDRESS_NONE;
        fetch->bytes += piece->length;
    }
    fetch->position += piece->length;
    return 0;
}

static int plan_copy(void *arg, const struct extent *piece)
{
    struct fetch *fetch = arg;

    if (!is_gap(fetch, piece)) {
        read_plan_add(&fetch->plan, fetch->file, piece, fetch->into);
        fetch->into += piece->length;
    }
    return 0;
}

static int walk_ranges(struct fetch *fetch, extent_visitor visit)
{
    const struct range *ranges = (const struct range *)fetch->request->tail;
    int error = 0;

    for (size_t i = 0; !error && i < fetch->request->tail_length / sizeof *ranges; i++)
        error = index_walk_locked(fetch->member, ranges[i], visit, fetch);
    return error;
}

static int check_ranges(const struct request *request)
{
    const struct range *ranges = (const struct range *)request->tail;
    uint64_t total = 0;

    for (size_t i = 0; i < request->tail_length / sizeof *ranges; i++) {
        if (range_is_empty(ranges[i]) || ranges[i].end > OFFSET_LIMIT)
            return -EINVAL;
        total += ranges[i].end - ranges[i].start;
        if (total > MAX_FETCH_BYTES)
            return -EMSGSIZE;
    }
    return 0;
}

static void ship(void *arg)
{
    struct shipment *shipment = arg;
    struct pool *pool = logs_pool(shipment->server);

    peers_send_bulk(shipment->server, shipment->to, shipment->tag,
                    shipment->copy ? shipment->copy : pool->memory + shipment->address, shipment->length);
    if (!shipment->copy) {
        pool_unpin(pool, shipment->address);
        logs_reclaim(shipment->server);
    }
    free(shipment->copy);
    free(shipment);
}

static int plan_reply(struct fetch *fetch, struct shipment *shipment)
{
    struct request *request = fetch->request;
    const size_t gap_bytes = fetch->gap_count * sizeof *fetch->gaps;
    const struct fetch_reply reply = {fetch->gap_count, shipment->tag && !request->connection &&
                                                            fetch->bytes > 0 && fetch->bytes <= TRAY_BYTES};

    fetch->into = reply_room(request, sizeof reply + gap_bytes + (reply.in_tray ? 0 : fetch->bytes));
    fetch->into = mempcpy(fetch->into, &reply, sizeof reply);
    if (fetch->gaps)
        fetch->into = mempcpy(fetch->into, fetch->gaps, gap_bytes);
    if (!reply.in_tray)
        return walk_ranges(fetch, plan_copy);
    shipment->length = fetch->bytes;
    shipment->address = fetch->address;
    if (fetch->address != ADDRESS_NONE &&
        control_tier(request->server->control, fetch->address) == TIER_DRAM) {
        pool_pin(logs_pool(request->server), fetch->address);
        return 0;
    }
    fetch->into = shipment->copy = must_have(malloc(fetch->bytes));
    return walk_ranges(fetch, plan_copy);
}

static int answer(struct fetch *fetch, int tray)
{
    struct server *server = fetch->request->server;
    struct shipment shipment = {.server = server, .to = fetch->request->peer, .tag = tray};
    struct range unread;

    drain(server);
    index_lock(fetch->member);
    int error = walk_ranges(fetch, find_gaps);
    error = error ? error : plan_reply(fetch, &shipment);
    index_unlock(fetch->member);
    free(fetch->gaps);
    const int read_error = read_plan_finish(&fetch->plan, &unread);
    if (read_error)
        error = member_explain_unread(fetch->member, unread, read_error);
    if (!error && shipment.length > 0)
        task_start(ship, must_copy(&shipment, sizeof shipment));
    else
        free(shipment.copy);
    return error;
}

int on_fetch(struct request *request, const struct fetch_message *message)
{
    struct server *server = request->server;
    struct fetch fetch = {.request = request,
                          .member = member_find(server, message->file),
                          .direct = message->direct,
                          .plan.server = server};
    int error = message->server < (uint32_t)server->count ? check_ranges(request) : -EINVAL;

    if (error)
        return error;
    if (message->server != (uint32_t)server->rank)
        return relay_fetch(request, message);
    if (!fetch.member)
        return -EBADF;
    fetch.file = member_facts(fetch.member).logged_as;
    member_pin(fetch.member);
    error = answer(&fetch, message->tray);
    member_unpin(fetch.member);
    return error;
}
