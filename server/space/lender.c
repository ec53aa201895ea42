#include "server/space/lender.h"

#include "common/fatal.h"
#include "common/whole_io.h"
#include "server/member/catalog_writer.h"
#include "server/member/logs.h"
#include "server/runtime/disk.h"
#include "server/runtime/peers.h"
#include "server/runtime/roles.h"
#include "server/space/own_chunks.h"
#include "server/space/tiers.h"
#include "store/log_file.h"

struct lender {
    uint64_t lent[TIER_COUNT];
};

/* Bytes for a lent chunk outside DRAM, as a worker writes them. */
struct delivery {
    int fd;
    uint64_t position; /* Of the chunk. */
    struct chunk_header header;
    uint32_t first;
    const struct record *records;
    uint32_t count;
    const char *data;
    uint64_t length;
};

void lender_start(struct server *server)
{
    server->lender = NEW(struct lender);
}

uint64_t lender_bytes(const struct server *server)
{
    uint64_t chunks = 0;

    for (enum tier tier = 0; tier < TIER_COUNT; tier++)
        chunks += server->lender->lent[tier];
    return chunks * CHUNK_BYTES;
}

static bool may_lend(const struct server *server, enum tier tier)
{
    const struct pool_tier *log = &logs_pool(server)->tiers[tier];

    return !log->closed &&
           server->lender->lent[tier] < (own_role(server)->is_storage ? log->capacity : log->capacity / 2) &&
           (server->control->first_chunk[tier] + log->made + 1) * CHUNK_BYTES >> LENDABLE_BITS == 0;
}

static bool lend_from(struct server *server, enum tier tier, struct chunk_reply *given)
{
    const bool is_lent = own_chunk_take(server, tier, may_lend, given);

    server->lender->lent[tier] += is_lent;
    return is_lent;
}

int on_borrow(struct request *request, const struct borrow_message *message)
{
    struct chunk_reply given;
    const int error = catalog_note_borrower(request->server, request->peer);

    (void)message;
    for (enum tier tier = 0; !error && tier < TIER_PFS; tier++) {
        if (lend_from(request->server, tier, &given))
            return reply_with(request, &given, sizeof given);
    }
    return -ERR_TIER_FULL;
}

static struct delivery delivery_to(const struct server *server, uint64_t address, uint32_t generation)
{
    return (struct delivery){.fd = logs_pool(server)->tiers[control_tier(server->control, address)].fd,
                             .position = control_position(server->control, round_down(address, CHUNK_BYTES)),
                             .header = chunk_header_make(server->run, generation)};
}

static int write_header(void *arg)
{
    const struct delivery *delivery = arg;

    return write_fully(delivery->fd, &delivery->header, sizeof delivery->header,
                       delivery->position + CHUNK_HEADER_AT);
}

static int write_delivery(void *arg)
{
    const struct delivery *delivery = arg;
    int error = delivery->first == 0 ? write_header(arg) : 0;

    if (!error)
        error = write_fully(delivery->fd, delivery->data, delivery->length,
                            delivery->position + delivery->records->address % CHUNK_BYTES);
    for (uint32_t done = 0; !error && done < delivery->count; done += RECORD_BATCH)
        error = log_write_records(delivery->fd, delivery->position, delivery->first + done,
                                  delivery->records + done,
                                  (uint32_t)min_u64(RECORD_BATCH, delivery->count - done));
    return error;
}

static bool is_intact(const struct delivery *delivery)
{
    for (const struct record *record = delivery->records; record < delivery->records + delivery->count;
         record++) {
        const char *data = delivery->data + (record->address - delivery->records->address);

        if ((uint32_t)checksum(data, record_bytes(record)) != record->data_sum)
            return false;
    }
    return true;
}

static int store(struct server *server, struct delivery *delivery)
{
    const uint64_t address = round_down(delivery->records->address, CHUNK_BYTES);
    const enum tier tier = control_tier(server->control, address);

    if (!is_intact(delivery))
        return -ERR_DAMAGED;
    for (uint32_t i = 0; tier == TIER_DRAM && i < delivery->count; i++)
        record_store(logs_pool(server)->memory + address + record_position(delivery->first + i),
                     &delivery->records[i]);
    const int error = tier == TIER_DRAM ? 0 : disk_run(server, LANE_OF_TIER(tier), write_delivery, delivery);
    if (error)
        tier_give_up(server, tier, error);
    else
        catalog_note_chunk(server, address);
    return error;
}

int on_parcel(struct request *request, const struct parcel_message *message)
{
    struct server *server = request->server;
    const struct record *records = (const struct record *)request->tail;
    struct delivery delivery = delivery_to(server, records->address, records->generation);

    for (uint32_t i = 0; i < message->count; i++) {
        INVARIANT(record_is_valid(&records[i]) && records[i].address == records->address + delivery.length);
        delivery.length += record_bytes(&records[i]);
    }
    const bool is_dram = control_tier(server->control, records->address) == TIER_DRAM;
    char *data =
        is_dram ? logs_pool(server)->memory + records->address : must_have(malloc(delivery.length + 1));
    if (message->tag)
        peers_receive_bulk(server, request->peer, (int)message->tag, data, delivery.length);
    else
        memcpy(data, records + message->count, delivery.length);
    delivery.first = message->first;
    delivery.records = records;
    delivery.count = message->count;
    delivery.data = data;
    const int error = store(server, &delivery);
    if (!is_dram)
        free(data);
    return error;
}

static bool is_still_lent(const struct server *server, const struct lent_span *span)
{
    const uint64_t chunk = span->address / CHUNK_BYTES;

    return atomic_load(&server->control->chunks[chunk].tenure) ==
               tenure_make(span->generation, OWNER_SERVER) &&
           logs_pool(server)->uses[chunk].phase == CHUNK_UNSEALED;
}

int on_read_lent(struct request *request, const struct read_lent_message *message)
{
    const struct lent_span *spans = (const struct lent_span *)request->tail;
    const struct lent_span *end = spans + request->tail_length / sizeof *spans;
    struct read_plan plan = {.server = request->server};
    uint64_t length = 0;

    (void)message;
    for (const struct lent_span *span = spans; span < end; length += span++->length) {
        if (!is_still_lent(request->server, span))
            return -ERR_DROPPED;
    }
    char *into = reply_room(request, length);
    for (const struct lent_span *span = spans; span < end; into += span++->length)
        read_plan_add(&plan, span->file, &(struct extent){span->offset, span->length, span->address, 0},
                      into);
    return read_plan_finish(&plan, &(struct range){0});
}

/* Outside DRAM a free chunk keeps its records, so its header is overwritten to make them invalid. Recovery
 * would skip them in any case, but only after it has posted them all. */
int on_give_back(struct request *request, const struct give_back_message *message)
{
    struct server *server = request->server;
    const enum tier tier = control_tier(server->control, message->address);
    struct delivery delivery = delivery_to(server, message->address, UINT32_MAX);

    if (tier != TIER_DRAM)
        disk_run(server, LANE_OF_TIER(tier), write_header, &delivery);
    server->lender->lent[tier]--;
    own_chunk_give_back(server, message->address);
    return 0;
}
