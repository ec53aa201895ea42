#include "server/member/copies.h"

#include "server/member/catalog_writer.h"
#include "server/member/logs.h"
#include "server/member/mirror.h"
#include "server/member/parcel.h"
#include "server/member/private.h"
#include "server/runtime/roles.h"

#define CARRIERS 3            /* So one parcel is summed while another travels and a third is checked. */
#define BYTES_PER_CARRIER MIB /* Each fills a chunk of its own, so a small backlog is left to one. */
#define BLOCK_WRITES 1024

struct block {
    struct record writes[BLOCK_WRITES];
    size_t first;
    size_t end;
    struct block *prev, *next;
};

struct carrier {
    struct server *server;
    bool is_running;
    uint64_t oldest; /* The first stamp in its parcel, or 0. */
};

struct copies {
    struct block *queue; /* In stamp order. Each write has a pin on its chunk. */
    uint64_t done;       /* This many bytes of the first write have been taken. */
    uint64_t backlog;
    struct carrier carriers[CARRIERS];
    struct waiters moved;
    struct copy_totals totals;
};

void copies_start(struct server *server)
{
    server->copies = NEW(struct copies);
    for (int i = 0; i < CARRIERS; i++)
        server->copies->carriers[i].server = server;
}

struct copy_totals copies_totals(const struct server *server)
{
    return server->copies->totals;
}

static const struct record *first_write(const struct copies *copies)
{
    return copies->queue ? &copies->queue->writes[copies->queue->first] : NULL;
}

static void pop(struct server *server)
{
    struct copies *copies = server->copies;
    struct block *block = copies->queue;

    pool_unpin(logs_pool(server), first_write(copies)->address);
    copies->backlog -= record_bytes(first_write(copies));
    copies->done = 0;
    if (++block->first < block->end)
        return;
    DL_DELETE(copies->queue, block);
    free(block);
}

static bool needs_copy(const struct member *member, uint64_t stamp)
{
    return member && member->notes && stamp > member->flushed;
}

static void note_uncopied(struct member *member, uint64_t stamp, uint64_t bytes)
{
    if (!member)
        return;
    member->unsent -= bytes;
    member->last_uncopied = max_u64(member->last_uncopied, stamp);
}

/* Gives up on the rest of the first write. */
static void skip(struct server *server)
{
    const struct record *write = first_write(server->copies);

    note_uncopied(member_find(server, write->file), write->stamp, record_bytes(write) - server->copies->done);
    pop(server);
}

static void release(void *arg, const struct extent *piece)
{
    struct server *server = arg;

    server->copies->totals.held -= piece->length;
    loan_release(server, piece->address, piece->length);
}

static void note_copied(struct member *member, const struct record *piece, uint64_t address)
{
    struct server *server = member->server;

    if (!member->copied)
        member->copied = must_have(extent_map_create(NULL, release, server));
    member->unsent -= record_bytes(piece);
    server->copies->totals.sent += record_bytes(piece);
    server->copies->totals.held += record_bytes(piece);
    loan_retain(server, address, record_bytes(piece));
    for (uint64_t i = 0; i < piece->count; i++)
        must(extent_map_put(member->copied,
                            &(struct extent){piece->offset + i * piece->stride, piece->length,
                                             address + i * piece->length, piece->stamp},
                            UINT64_MAX));
}

static void fill(struct server *server, struct parcel *parcel)
{
    struct copies *copies = server->copies;

    for (const struct record *write; (write = first_write(copies));) {
        if (!needs_copy(member_find(server, write->file), write->stamp)) {
            skip(server);
            continue;
        }
        const size_t before = parcel->count;
        const bool is_whole = parcel_add(parcel, write, &copies->done);

        for (size_t i = before; i < parcel->count; i++)
            pool_pin(logs_pool(server), write->address);
        if (!is_whole)
            return;
        pop(server);
    }
}

static void carry_one(struct carrier *carrier, struct parcel *parcel)
{
    struct server *server = carrier->server;

    fill(server, parcel);
    carrier->oldest = parcel->count > 0 ? parcel->pieces->stamp : 0;
    const int error = parcel_send(parcel);
    uint64_t address = parcel_address(parcel);
    for (const struct record *piece = parcel->pieces; piece && piece < parcel->pieces + parcel->count;
         piece++) {
        struct member *member = member_find(server, piece->file);

        if (!error && needs_copy(member, piece->stamp))
            note_copied(member, piece, address);
        else
            note_uncopied(member, piece->stamp, record_bytes(piece));
        address += record_bytes(piece);
        pool_unpin(logs_pool(server), piece->address);
    }
    parcel_end(parcel, error);
    carrier->oldest = 0;
}

static int count_running(const struct copies *copies)
{
    int count = 0;

    for (int i = 0; i < CARRIERS; i++)
        count += copies->carriers[i].is_running;
    return count;
}

/* A carrier that gets no room leaves the queue to the others, whose chunks may still have some. */
static void carry(void *arg)
{
    struct carrier *carrier = arg;
    struct server *server = carrier->server;
    struct copies *copies = server->copies;
    struct parcel parcel;

    for (bool has_room = true; has_room && copies->queue;) {
        has_room = parcel_begin(server, own_role(server)->partner, &parcel) == 0;
        if (has_room)
            carry_one(carrier, &parcel);
        while (!has_room && count_running(copies) == 1 && copies->queue)
            skip(server);
        logs_reclaim(server);
        task_wake_all(&copies->moved);
    }
    carrier->is_running = false;
}

void copies_add(struct member *member, const struct record *write)
{
    struct server *server = member->server;
    struct copies *copies = server->copies;

    member->last_write = write->stamp;
    if (!member->is_copied) {
        member->last_uncopied = member->last_single = write->stamp;
        return;
    }
    if (!copies->queue || copies->queue->prev->end == BLOCK_WRITES) {
        struct block *block = must_have(malloc(sizeof *block));

        block->first = block->end = 0;
        DL_APPEND(copies->queue, block);
    }
    copies->queue->prev->writes[copies->queue->prev->end++] = *write;
    pool_pin(logs_pool(server), write->address);
    member->unsent += record_bytes(write);
    copies->backlog += record_bytes(write);
    for (uint64_t i = 0; i < CARRIERS && i * BYTES_PER_CARRIER < copies->backlog; i++)
        task_start_once(&copies->carriers[i].is_running, carry, &copies->carriers[i]);
}

bool copies_are_under_way(const struct server *server)
{
    return count_running(server->copies) > 0;
}

void copies_erase(struct member *member, struct range range, uint64_t through)
{
    if (member->copied)
        must(extent_map_erase(member->copied, range, through));
}

void copies_end(struct member *member)
{
    extent_map_destroy(member->copied);
    member->copied = NULL;
}

static bool is_fully_copied(const struct member *member)
{
    return member->unsent == 0 && member->last_uncopied <= member->flushed;
}

struct walk {
    const struct extent *own;
    extent_visitor visit;
    void *arg;
};

static int visit_part(void *arg, const struct extent *part)
{
    const struct walk *walk = arg;
    const struct extent own = extent_cut(walk->own, extent_range(part));

    return walk->visit(walk->arg, part->stamp ? part : &own);
}

int copies_walk(struct member *member, const struct extent *piece, extent_visitor visit, void *arg)
{
    if (piece->stamp == 0 || !member->copied || !is_fully_copied(member))
        return visit(arg, piece);
    return extent_map_walk(member->copied, extent_range(piece), visit_part,
                           &(struct walk){piece, visit, arg});
}

static bool has_sent_through(const struct copies *copies, uint64_t stamp)
{
    for (int i = 0; i < CARRIERS; i++) {
        if (copies->carriers[i].oldest != 0 && copies->carriers[i].oldest <= stamp)
            return false;
    }
    return !copies->queue || first_write(copies)->stamp > stamp;
}

int copies_secure(struct member *member)
{
    struct server *server = member->server;
    const uint64_t through = member->last_write;

    while (member->notes && member->unsent > 0 && !has_sent_through(server->copies, through))
        task_wait(&server->copies->moved);
    if (!member->notes)
        return 0;
    if (own_role(server)->partner == NO_SERVER)
        return -ERR_NO_PARTNER;
    if (!member_is_reached_by(member, own_role(server)->partner))
        return -ERR_NOT_SHARED;
    if (member->last_uncopied > member->flushed)
        return member->last_uncopied == member->last_single ? -ERR_WAS_SINGLE : -ERR_NO_COPY;
    const bool is_final = member->admits != ADMIT_ALL && member->write_handles == 0 && member->unsent == 0;
    const struct catalog_entry entry = {
        .kind = CATALOG_COPIED, .value = is_final, .stamp = (uint64_t)own_role(server)->partner};
    return catalog_note(member, entry) != 0 ? -ERR_NO_COPY : mirror_await(server);
}
