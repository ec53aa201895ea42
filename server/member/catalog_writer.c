#include "server/member/catalog_writer.h"

#include "server/member/logs.h"
#include "server/member/mirror.h"
#include "server/member/private.h"
#include "store/names.h"

#define LEAST_LIMIT (256 * KIB)

struct catalog_writer {
    struct catalog catalog;
    uint64_t limit; /* It is rewritten at this length. */
    char *index;
    uint64_t log_lengths[TIER_COUNT];
    int *borrowers;
    size_t borrower_count;
    struct {
        struct catalog_entry entry;
        char *text;
    } deferred[2 * MOST_DEFERRED];
};

/* What the catalog says of a member, to say it again in a rewrite. */
struct catalog_notes {
    uint16_t *servers;
    size_t server_count;
    enum flush_mode mode;
    bool closed;
    struct catalog_entry disk;
    struct catalog_entry time;
    struct catalog_entry copied;
    struct catalog_entry *overflows; /* One for each lender. */
    size_t overflow_count;
    struct catalog_entry *truncations;
    size_t truncation_count;
};

/* Appends to the catalog, or to the one that is about to replace it. Only the former is mirrored. */
static int append(struct server *server, struct catalog *catalog, const struct catalog_entry *entry,
                  const void *text)
{
    const int error = catalog_append(catalog, entry, text);

    if (!error && catalog == &server->catalog_writer->catalog)
        mirror_entry(server, entry, text);
    return error;
}

static int append_text(struct server *server, struct catalog *catalog, struct catalog_entry entry,
                       const char *text)
{
    entry.text_length = (uint32_t)strlen(text);
    return append(server, catalog, &entry, text);
}

static int append_start(struct server *server, struct catalog *catalog)
{
    struct catalog_entry entry = {.kind = CATALOG_START,
                                  .value = CATALOG_FORMAT,
                                  .file = server->run,
                                  .stamp = (uint64_t)server->rank,
                                  .size = (uint64_t)server->count};

    return append_text(server, catalog, entry, server->settings.instance);
}

static int append_open(struct catalog *catalog, const struct member *member,
                       const struct catalog_notes *notes)
{
    struct catalog_entry open = {.kind = CATALOG_OPEN,
                                 .value = (uint16_t)notes->mode,
                                 .file = member->id,
                                 .stamp = member->flushed,
                                 .key = member->key};
    struct catalog_entry servers = {.kind = CATALOG_MEMBERS,
                                    .file = member->id,
                                    .text_length = (uint32_t)(notes->server_count * sizeof(uint16_t))};
    int error = append_text(member->server, catalog, open, member->path);

    return error || notes->server_count == 1 ? error
                                             : append(member->server, catalog, &servers, notes->servers);
}

static int append_member(struct catalog *catalog, const struct member *member)
{
    const struct catalog_notes *notes = member->notes;
    int error = append_open(catalog, member, notes);

    if (!error && notes->disk.kind)
        error = catalog_append(catalog, &notes->disk, NULL);
    if (!error && notes->time.kind)
        error = catalog_append(catalog, &notes->time, NULL);
    if (!error && notes->copied.kind)
        error = catalog_append(catalog, &notes->copied, NULL);
    for (size_t i = 0; !error && i < notes->overflow_count; i++)
        error = catalog_append(catalog, &notes->overflows[i], NULL);
    for (size_t i = 0; !error && i < notes->truncation_count; i++)
        error = catalog_append(catalog, &notes->truncations[i], NULL);
    if (!error && notes->closed)
        error = catalog_append(catalog, &(struct catalog_entry){.kind = CATALOG_CLOSED, .file = member->id},
                               NULL);
    return error;
}

static struct catalog_entry log_entry(const struct server *server, enum tier tier)
{
    return (struct catalog_entry){.kind = CATALOG_LOG,
                                  .value = (uint16_t)tier,
                                  .file = server->catalog_writer->log_lengths[tier],
                                  .stamp = server->control->first_chunk[tier] * CHUNK_BYTES,
                                  .size = logs_pool(server)->tiers[tier].capacity * CHUNK_BYTES};
}

static int append_borrower(struct server *server, struct catalog *catalog, int rank)
{
    return append(server, catalog, &(struct catalog_entry){.kind = CATALOG_BORROWER, .stamp = (uint64_t)rank},
                  NULL);
}

static int fill(void *arg, struct catalog *fresh)
{
    struct server *server = arg;
    int error = append_start(server, fresh);

    for (int tier = 0; !error && tier < TIER_COUNT; tier++) {
        if (logs_path(server, tier))
            error = append_text(server, fresh, log_entry(server, tier), logs_path(server, tier));
    }
    if (!error && server->catalog_writer->index)
        error = append_text(server, fresh, (struct catalog_entry){.kind = CATALOG_INDEX},
                            server->catalog_writer->index);
    for (size_t i = 0; !error && i < server->catalog_writer->borrower_count; i++)
        error = append_borrower(server, fresh, server->catalog_writer->borrowers[i]);
    for (int i = 0; !error && i < 2 * MOST_DEFERRED; i++) {
        if (server->catalog_writer->deferred[i].text)
            error = append_text(server, fresh, server->catalog_writer->deferred[i].entry,
                                server->catalog_writer->deferred[i].text);
    }
    for (const struct member *member = NULL; !error && (member = member_next(server, member));) {
        if (member->notes)
            error = append_member(fresh, member);
    }
    return error;
}

/* Rewrites the catalog if it has reached its limit. The new one is made from the members, so their state must
 * match the old one when this is called. */
static void shorten(struct server *server)
{
    char path[PATH_MAX];

    if (server->catalog_writer->catalog.length < server->catalog_writer->limit)
        return;
    run_file_path(path, server->folder, server->run, server->rank, RUN_CATALOG);
    if (catalog_rewrite(&server->catalog_writer->catalog, path, fill, server) == 0)
        mirror_renew(server);
    server->catalog_writer->limit =
        4 * server->catalog_writer->catalog.length + LEAST_LIMIT + 16 * member_count(server);
}

int catalog_writer_start(struct server *server, const char *index)
{
    char path[PATH_MAX];

    run_file_path(path, server->folder, server->run, server->rank, RUN_CATALOG);
    server->catalog_writer = NEW(struct catalog_writer);
    server->catalog_writer->limit = LEAST_LIMIT;
    server->catalog_writer->log_lengths[TIER_DRAM] =
        logs_pool(server)->tiers[TIER_DRAM].capacity * CHUNK_BYTES;
    must_set_text(&server->catalog_writer->index, index);
    int error = catalog_create(&server->catalog_writer->catalog, path);
    return error ? error : fill(server, &server->catalog_writer->catalog);
}

int catalog_note_log(struct server *server, enum tier tier, const char *path)
{
    return append_text(server, &server->catalog_writer->catalog, log_entry(server, tier), path);
}

int catalog_note_planned_log(struct server *server, enum tier tier, const char *path)
{
    return append_text(server, &server->catalog_writer->catalog,
                       (struct catalog_entry){.kind = CATALOG_LOG, .value = (uint16_t)tier}, path);
}

void catalog_note_chunk(struct server *server, uint64_t address)
{
    const enum tier tier = control_tier(server->control, address);
    const uint64_t end = control_position(server->control, round_down(address, CHUNK_BYTES)) + CHUNK_BYTES;

    if (end <= server->catalog_writer->log_lengths[tier])
        return;
    server->catalog_writer->log_lengths[tier] = end;
    catalog_note_log(server, tier, logs_path(server, tier));
}

int catalog_note_borrower(struct server *server, int rank)
{
    struct catalog_writer *writer = server->catalog_writer;

    for (size_t i = 0; i < writer->borrower_count; i++) {
        if (writer->borrowers[i] == rank)
            return 0;
    }
    const int error = append_borrower(server, &writer->catalog, rank);
    if (!error)
        APPEND(writer->borrowers, writer->borrower_count, rank);
    return error;
}

int catalog_note_deferred(struct server *server, struct catalog_entry entry, const char *text)
{
    struct catalog_writer *writer = server->catalog_writer;
    const size_t place = 2 * (size_t)entry.value + (entry.kind == CATALOG_FOLDER);

    shorten(server);
    writer->deferred[place].entry = entry;
    must_set_text(&writer->deferred[place].text, text);
    return append_text(server, &writer->catalog, entry, text);
}

int catalog_note_open(struct member *member, const uint16_t *servers, size_t count)
{
    struct catalog_notes *notes = member->notes;

    if (notes && !notes->closed && !notes->copied.value && notes->server_count == count &&
        notes->mode == member->mode)
        return 0;
    shorten(member->server);
    struct catalog_notes wanted = {
        .servers = (uint16_t *)servers, .server_count = count, .mode = member->mode};
    int error = append_open(&member->server->catalog_writer->catalog, member, &wanted);
    if (error)
        return error;
    if (!notes)
        notes = member->notes = NEW(struct catalog_notes);
    free(notes->servers);
    notes->servers = must_copy(servers, count * sizeof *servers);
    notes->server_count = count;
    notes->mode = member->mode;
    notes->closed = false;
    notes->copied.value = false;
    return 0;
}

/* A truncation to the same size or less says all that an earlier one does. */
static void keep_truncations(struct catalog_notes *notes, uint64_t newer_than, uint64_t shorter_than)
{
    size_t kept = 0;

    for (size_t i = 0; i < notes->truncation_count; i++) {
        if (notes->truncations[i].stamp > newer_than && notes->truncations[i].size < shorter_than)
            notes->truncations[kept++] = notes->truncations[i];
    }
    notes->truncation_count = kept;
}

int catalog_note(struct member *member, struct catalog_entry entry)
{
    struct catalog_notes *notes = member->notes;

    if (!notes)
        return 0;
    shorten(member->server);
    entry.file = member->id;
    int error = append(member->server, &member->server->catalog_writer->catalog, &entry, NULL);
    if (error)
        return error;
    if (entry.kind == CATALOG_TRUNCATE) {
        keep_truncations(notes, 0, entry.size);
        APPEND(notes->truncations, notes->truncation_count, entry);
    } else if (entry.kind == CATALOG_FLUSHED) {
        keep_truncations(notes, entry.stamp, UINT64_MAX);
    } else if (entry.kind == CATALOG_DISK) {
        notes->disk = entry;
    } else if (entry.kind == CATALOG_TIME) {
        notes->time = entry;
    } else if (entry.kind == CATALOG_COPIED) {
        notes->copied = entry;
    } else if (entry.kind == CATALOG_OVERFLOW) {
        APPEND(notes->overflows, notes->overflow_count, entry);
    } else if (entry.kind == CATALOG_CLOSED) {
        notes->closed = true;
    }
    return 0;
}

int catalog_note_overflow(struct member *member, int lender)
{
    const struct catalog_notes *notes = member->notes;

    if (!notes)
        return -ERR_DROPPED;
    for (size_t i = 0; i < notes->overflow_count; i++) {
        if (notes->overflows[i].stamp == (uint64_t)lender)
            return 0;
    }
    return catalog_note(member, (struct catalog_entry){.kind = CATALOG_OVERFLOW, .stamp = (uint64_t)lender});
}

int catalog_note_path(struct member *member, const char *path)
{
    struct catalog_entry entry = {.kind = CATALOG_RENAME, .file = member->id};

    must_set_text(&member->path, path);
    return member->notes ? append_text(member->server, &member->server->catalog_writer->catalog, entry, path)
                         : 0;
}

void catalog_note_dropped(struct member *member)
{
    if (!member->notes)
        return;
    /* If this fails, recovery finds the file gone or unmarked, and at worst saves what nobody wants. */
    catalog_note(member, (struct catalog_entry){.kind = CATALOG_DROPPED});
    free(member->notes->servers);
    free(member->notes->truncations);
    free(member->notes->overflows);
    free(member->notes);
    member->notes = NULL;
}
