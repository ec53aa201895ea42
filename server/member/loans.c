#include "server/member/loans.h"

#include "common/fatal.h"
#include "server/runtime/calls.h"
#include "server/runtime/task.h"
#include "store/record.h"

#define LEAST_ROOM (4 * KIB) /* A chunk with less is not worth another parcel. */

struct entry {
    struct loan loan;
    uint64_t uses; /* Whoever has taken the chunk counts as one use. */
};

struct loans {
    struct entry *entries; /* By their addresses. */
    size_t count;
    size_t *vacant;
    size_t vacant_count;
    size_t *unfilled; /* Those with room that nobody has taken. */
    size_t unfilled_count;
};

void loans_start(struct server *server)
{
    server->loans = NEW(struct loans);
}

static size_t number_of(uint64_t address)
{
    return (address - ADDRESS_LOANED) / CHUNK_BYTES;
}

static bool take_unfilled(struct loans *loans, int lender, size_t *number)
{
    for (size_t i = 0; i < loans->unfilled_count; i++) {
        *number = loans->unfilled[i];
        if (loans->entries[*number].loan.lender == lender) {
            loans->unfilled[i] = loans->unfilled[--loans->unfilled_count];
            return true;
        }
    }
    return false;
}

static int borrow(struct server *server, int lender, size_t *number)
{
    struct loans *loans = server->loans;
    struct chunk_reply given;
    const int error = peer_ask(server, lender, TO_PEER(borrow, 0), &given, sizeof given);

    if (error)
        return error;
    *number = loans->vacant_count > 0 ? loans->vacant[--loans->vacant_count] : loans->count;
    if (*number == loans->count)
        APPEND(loans->entries, loans->count, (struct entry){0});
    loans->entries[*number].loan = (struct loan){.address = ADDRESS_LOANED + *number * CHUNK_BYTES,
                                                 .lent_address = given.address,
                                                 .generation = (uint32_t)given.generation,
                                                 .lender = lender};
    return 0;
}

int loan_take(struct server *server, int lender, struct loan *loan)
{
    size_t number;
    const int error = take_unfilled(server->loans, lender, &number) ? 0 : borrow(server, lender, &number);

    if (error)
        return error;
    *loan = server->loans->entries[number].loan;
    loan_retain(server, loan->address, 1);
    return 0;
}

void loan_put_back(struct server *server, const struct loan *loan, bool has_failed)
{
    struct loans *loans = server->loans;

    loans->entries[number_of(loan->address)].loan = *loan;
    if (!has_failed && chunk_room(loan->used, loan->records) >= LEAST_ROOM)
        APPEND(loans->unfilled, loans->unfilled_count, number_of(loan->address));
    loan_release(server, loan->address, 1);
}

void loan_retain(struct server *server, uint64_t address, uint64_t amount)
{
    server->loans->entries[number_of(address)].uses += amount;
}

void loan_release(struct server *server, uint64_t address, uint64_t amount)
{
    struct loans *loans = server->loans;
    const size_t number = number_of(address);
    struct entry *entry = &loans->entries[number];

    INVARIANT(entry->uses >= amount);
    if ((entry->uses -= amount) > 0)
        return;
    for (size_t i = 0; i < loans->unfilled_count; i++) {
        if (loans->unfilled[i] == number)
            loans->unfilled[i] = loans->unfilled[--loans->unfilled_count];
    }
    APPEND(loans->vacant, loans->vacant_count, number);
    peer_post(server, entry->loan.lender, TO_PEER(give_back, entry->loan.lent_address));
}

struct lent_span loan_locate(const struct server *server, uint64_t file, const struct extent *piece)
{
    const struct loan *loan = &server->loans->entries[number_of(piece->address)].loan;

    return (struct lent_span){file,
                              piece->offset,
                              piece->length,
                              loan->lent_address + (piece->address - loan->address),
                              loan->generation,
                              (uint32_t)loan->lender};
}

static int by_lender(const void *left, const void *right)
{
    const struct lent_span *a = &((const struct lent_read *)left)->span;
    const struct lent_span *b = &((const struct lent_read *)right)->span;

    return a->lender != b->lender ? (int)a->lender - (int)b->lender
                                  : (a->address > b->address) - (a->address < b->address);
}

static int read_from_one(struct server *server, const struct lent_read *reads, size_t count)
{
    struct lent_span *spans = must_have(calloc(count, sizeof *spans));
    struct packet *reply;

    for (size_t i = 0; i < count; i++)
        spans[i] = reads[i].span;
    const int error = peer_call(server, (int)spans->lender,
                                with_tail(TO_PEER(read_lent, 0), spans, count * sizeof *spans), &reply);
    free(spans);
    if (error)
        return error;
    const char *bytes = reply->body;
    for (size_t i = 0; i < count; bytes += reads[i++].span.length)
        memcpy(reads[i].into, bytes, reads[i].span.length);
    free(reply);
    return 0;
}

int lent_reads_run(struct server *server, struct lent_read *reads, size_t count)
{
    int error = 0;

    if (count > 1)
        qsort(reads, count, sizeof *reads, by_lender);
    for (size_t first = 0, end = 0; !error && first < count; first = end) {
        while (end < count && reads[end].span.lender == reads[first].span.lender)
            end++;
        error = read_from_one(server, reads + first, end - first);
    }
    return error;
}
