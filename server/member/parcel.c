#include "server/member/parcel.h"

#include "common/fatal.h"
#include "server/member/logs.h"
#include "server/runtime/calls.h"
#include "server/runtime/peers.h"
#include "server/runtime/task.h"

#define MOST_BYTES MIB
#define MOST_PIECES 4096
#define ALONE_FROM (256 * KIB) /* A stretch of this length is not gathered with others. */
#define APART_FROM (32 * KIB)  /* Fewer bytes travel with their records. */

struct sending {
    struct parcel *parcel;
    struct peer_message message;
    const char *data;
    uint32_t tag;
    int error;
};

int parcel_begin(struct server *server, int lender, struct parcel *parcel)
{
    *parcel = (struct parcel){.server = server};
    return loan_take(server, lender, &parcel->loan);
}

/* What one record of at most `limit` bytes can describe of a write, from its byte `done` on. */
static struct record next_piece(const struct record *write, uint64_t done, uint64_t limit)
{
    const uint64_t run = done / write->length;
    const uint64_t skip = done % write->length;
    struct record piece = *write;

    piece.offset += run * write->stride + skip;
    piece.address += done;
    piece.length = (uint32_t)min_u64(write->length - skip, limit);
    piece.count =
        piece.length == write->length ? (uint32_t)min_u64(write->count - run, limit / write->length) : 1;
    piece.stride = piece.count > 1 ? write->stride : 0;
    return piece;
}

bool parcel_add(struct parcel *parcel, const struct record *write, uint64_t *done)
{
    const bool goes_on =
        parcel->count == 0 || parcel->pieces->address + parcel->bytes == write->address + *done;

    if (!goes_on && !parcel->is_scattered && parcel->bytes >= ALONE_FROM)
        return false;
    while (*done < record_bytes(write)) {
        const uint64_t room =
            chunk_room(parcel->loan.used + parcel->bytes, parcel->loan.records + (uint32_t)parcel->count);

        if (room == 0 || parcel->bytes >= MOST_BYTES || parcel->count == MOST_PIECES)
            return false;
        const struct record piece = next_piece(write, *done, min_u64(room, SUMMED_BYTES));
        APPEND(parcel->pieces, parcel->count, piece);
        parcel->is_scattered |= !goes_on || control_tier(parcel->server->control, piece.address) != TIER_DRAM;
        parcel->bytes += record_bytes(&piece);
        *done += record_bytes(&piece);
    }
    return true;
}

static int gather(const struct parcel *parcel, char *into)
{
    struct read_plan plan = {.server = parcel->server};

    for (const struct record *piece = parcel->pieces; piece < parcel->pieces + parcel->count; piece++) {
        for (uint64_t i = 0; i < piece->count; i++, into += piece->length)
            read_plan_add(&plan, piece->file,
                          &(struct extent){piece->offset + i * piece->stride, piece->length,
                                           piece->address + i * piece->length, piece->stamp},
                          into);
    }
    return read_plan_finish(&plan, &(struct range){0});
}

/* Makes the records as the lender is to store them. */
static void make_records(const struct parcel *parcel, const char *data, struct record *records)
{
    for (size_t i = 0, at = 0; i < parcel->count; at += record_bytes(&records[i++])) {
        records[i] = parcel->pieces[i];
        records[i].address = parcel->loan.lent_address + parcel->loan.used + at;
        records[i].generation = parcel->loan.generation;
        records[i].data_sum = (uint32_t)checksum(data + at, record_bytes(&records[i]));
        record_sign(&records[i]);
    }
}

static void send_part(void *arg, size_t is_data)
{
    struct sending *sending = arg;
    const struct parcel *parcel = sending->parcel;

    if (is_data)
        peers_send_bulk(parcel->server, parcel->loan.lender, (int)sending->tag, sending->data, parcel->bytes);
    else
        sending->error = peer_call(parcel->server, parcel->loan.lender, sending->message, NULL);
}

int parcel_send(struct parcel *parcel)
{
    if (parcel->count == 0)
        return 0;
    const bool is_apart = parcel->bytes >= APART_FROM;
    const bool is_in_place = is_apart && !parcel->is_scattered;
    const size_t list_bytes = parcel->count * sizeof(struct record);
    struct record *records = must_have(malloc(list_bytes + (is_in_place ? 0 : parcel->bytes)));
    char *data = is_in_place ? logs_pool(parcel->server)->memory + parcel->pieces->address
                             : (char *)records + list_bytes;
    const uint32_t tag = is_apart ? (uint32_t)peers_new_tag(parcel->server, FIRST_PARCEL_TAG) : 0;
    struct sending sending = {parcel,
                              with_tail(TO_PEER(parcel, parcel->loan.records, (uint32_t)parcel->count, tag),
                                        records, list_bytes + (is_apart ? 0 : parcel->bytes)),
                              data, tag, is_in_place ? 0 : gather(parcel, data)};

    if (!sending.error) {
        make_records(parcel, data, records);
        task_for_each(is_apart ? 2 : 1, send_part, &sending);
    }
    free(records);
    return sending.error;
}

void parcel_end(struct parcel *parcel, int error)
{
    parcel->loan.used += parcel->bytes;
    parcel->loan.records += (uint32_t)parcel->count;
    loan_put_back(parcel->server, &parcel->loan, error != 0);
    free(parcel->pieces);
}
