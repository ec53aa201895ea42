#include "server/api/fetch.h"

#include "common/fatal.h"
#include "server/api/relay.h"
#include "server/member/copies.h"
#include "server/member/drain.h"
#include "server/member/index.h"
#include "server/member/loans.h"
#include "server/member/logs.h"
#include "server/runtime/peers.h"
#include "server/runtime/task.h"

#define MOST_PARTS 16
#define BYTES_PER_PART (256 * KIB) /* Smaller pieces are cheaper to copy than to send one by one. */

/* A walk sorts the pieces into gaps and bytes to send. Their copying is planned under the same index mutex.
 */
struct fetch {
    struct request *request;
    struct member *member;
    uint64_t file;
    enum fetch_directness direct;
    uint64_t position;
    struct fetch_gap *gaps;
    uint32_t gap_count;
    uint64_t bytes;
    struct extent *pieces; /* The pieces that hold those bytes. */
    size_t piece_count;
    struct read_plan plan;
    char *into;
};

/* Bytes on their way to another server, apart from the reply. */
struct shipment {
    struct server *server;
    int to;
    int tag;
    uint64_t length; /* 0 if there are none. */
    char *copy;      /* NULL if they are sent from these pieces of DRAM, which are pinned meanwhile. */
    struct extent pieces[MOST_PARTS];
    uint32_t parts;
};

static void add_gap(struct fetch *fetch, struct fetch_gap gap)
{
    struct fetch_gap *last = fetch->gap_count > 0 ? &fetch->gaps[fetch->gap_count - 1] : NULL;

    if (fetch->direct == DIRECT_LOANS && last && last->log_position != UINT64_MAX &&
        last->lender == gap.lender && last->position + last->length == gap.position &&
        last->offset + last->length == gap.offset && last->log_position + last->length == gap.log_position)
        last->length += gap.length;
    else
        APPEND(fetch->gaps, fetch->gap_count, gap);
}

static int sort_piece(void *arg, const struct extent *piece)
{
    struct fetch *fetch = arg;
    const struct server *server = fetch->request->server;
    struct fetch_gap gap = {fetch->position, piece->offset, piece->length, UINT64_MAX, 0, 0};

    fetch->position += piece->length;
    if (piece->stamp != 0 && fetch->direct == DIRECT_LOANS && piece->address >= ADDRESS_LOANED) {
        const struct lent_span span = loan_locate(server, fetch->file, piece);

        gap.log_position = span.address;
        gap.generation = span.generation;
        gap.lender = span.lender;
    } else if (piece->stamp != 0 && fetch->direct == DIRECT_BB &&
               control_tier(server->control, piece->address) == TIER_BB) {
        gap.log_position = control_position(server->control, piece->address);
    } else if (piece->stamp != 0) {
        APPEND(fetch->pieces, fetch->piece_count, *piece);
        fetch->bytes += piece->length;
        return 0;
    }
    add_gap(fetch, gap);
    return 0;
}

static int sort_own(void *arg, const struct extent *piece)
{
    struct fetch *fetch = arg;

    return fetch->direct == DIRECT_LOANS ? copies_walk(fetch->member, piece, sort_piece, fetch)
                                         : sort_piece(fetch, piece);
}

static int walk_ranges(struct fetch *fetch)
{
    const struct range *ranges = (const struct range *)fetch->request->tail;
    int error = 0;

    for (size_t i = 0; !error && i < fetch->request->tail_length / sizeof *ranges; i++)
        error = index_walk_locked(fetch->member, ranges[i], sort_own, fetch);
    return error;
}

static void plan_copies(struct fetch *fetch)
{
    for (size_t i = 0; i < fetch->piece_count; fetch->into += fetch->pieces[i++].length)
        read_plan_add(&fetch->plan, fetch->file, &fetch->pieces[i], fetch->into);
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

    if (shipment->copy)
        peers_send_bulk(shipment->server, shipment->to, shipment->tag, shipment->copy, shipment->length);
    for (const struct extent *piece = shipment->pieces; piece < shipment->pieces + shipment->parts; piece++) {
        peers_send_bulk(shipment->server, shipment->to, shipment->tag, pool->memory + piece->address,
                        piece->length);
        pool_unpin(pool, piece->address);
    }
    logs_reclaim(shipment->server);
    free(shipment->copy);
    free(shipment);
}

static bool can_ship_in_place(const struct fetch *fetch)
{
    for (size_t i = 0; i < fetch->piece_count; i++) {
        if (i == MOST_PARTS ||
            control_tier(fetch->request->server->control, fetch->pieces[i].address) != TIER_DRAM)
            return false;
    }
    return fetch->piece_count <= 1 + fetch->bytes / BYTES_PER_PART;
}

static void plan_reply(struct fetch *fetch, struct shipment *shipment)
{
    struct request *request = fetch->request;
    const size_t gap_bytes = fetch->gap_count * sizeof *fetch->gaps;
    const bool is_apart = shipment->tag && !request->connection && fetch->bytes > 0 &&
                          (fetch->bytes <= TRAY_BYTES || shipment->tag >= FIRST_FLUSH_TAG);
    const bool is_in_place = is_apart && can_ship_in_place(fetch);
    const struct fetch_reply reply = {fetch->gap_count,
                                      is_in_place ? (uint32_t)fetch->piece_count : is_apart};

    fetch->into = reply_room(request, sizeof reply + gap_bytes + (is_apart ? 0 : fetch->bytes));
    fetch->into = mempcpy(fetch->into, &reply, sizeof reply);
    if (fetch->gaps)
        fetch->into = mempcpy(fetch->into, fetch->gaps, gap_bytes);
    shipment->length = is_apart ? fetch->bytes : 0;
    for (; is_in_place && shipment->parts < fetch->piece_count; shipment->parts++) {
        shipment->pieces[shipment->parts] = fetch->pieces[shipment->parts];
        pool_pin(logs_pool(request->server), fetch->pieces[shipment->parts].address);
    }
    if (is_apart && !is_in_place)
        fetch->into = shipment->copy = must_have(malloc(fetch->bytes));
    if (!is_in_place)
        plan_copies(fetch);
}

static int answer(struct fetch *fetch, int tray)
{
    struct server *server = fetch->request->server;
    struct shipment shipment = {.server = server, .to = fetch->request->peer, .tag = tray};
    struct range unread;

    drain(server);
    index_lock(fetch->member);
    int error = walk_ranges(fetch);
    if (!error)
        plan_reply(fetch, &shipment);
    index_unlock(fetch->member);
    free(fetch->gaps);
    free(fetch->pieces);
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
    const bool is_allowed = !request->connection || message->direct <= DIRECT_BB;
    int error = is_allowed && message->server < (uint32_t)server->count ? check_ranges(request) : -EINVAL;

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
