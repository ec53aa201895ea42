/* Keeps the catalog: notes each change before it is acted on, and rewrites it when it is mostly history. */
#include "server/member.h"

#include "recovery/names.h"

#define LEAST_LIMIT (256 * KIB)

/* What the catalog says of a member, to say it again in a rewrite. */
struct journal {
    uint16_t *servers;
    size_t server_count;
    enum flush_mode mode;
    bool closed;
    struct catalog_entry disk;
    struct catalog_entry *truncations;
    size_t truncation_count;
};

static int append_text(struct catalog *catalog, struct catalog_entry entry, const char *text)
{
    entry.text_length = (uint32_t)strlen(text);
    return catalog_append(catalog, &entry, text);
}

static int append_start(const struct server *server, struct catalog *catalog)
{
    struct catalog_entry entry = {.kind = CATALOG_START,
                                  .value = CATALOG_FORMAT,
                                  .file = server->run,
                                  .stamp = (uint64_t)server->rank,
                                  .size = (uint64_t)server->count};

    return append_text(catalog, entry, server->settings.instance);
}

static int append_open(struct catalog *catalog, const struct member *member, const struct journal *journal)
{
    struct catalog_entry open = {.kind = CATALOG_OPEN,
                                 .value = (uint16_t)journal->mode,
                                 .file = member->id,
                                 .stamp = member->flushed,
                                 .key = member->key};
    struct catalog_entry servers = {.kind = CATALOG_MEMBERS,
                                    .file = member->id,
                                    .text_length = (uint32_t)(journal->server_count * sizeof(uint16_t))};
    int error = append_text(catalog, open, member->path);

    return error || journal->server_count == 1 ? error : catalog_append(catalog, &servers, journal->servers);
}

static int append_member(struct catalog *catalog, const struct member *member)
{
    const struct journal *journal = member->journal;
    int error = append_open(catalog, member, journal);

    if (!error && journal->disk.kind)
        error = catalog_append(catalog, &journal->disk, NULL);
    for (size_t i = 0; !error && i < journal->truncation_count; i++)
        error = catalog_append(catalog, &journal->truncations[i], NULL);
    if (!error && journal->closed)
        error = catalog_append(catalog, &(struct catalog_entry){.kind = CATALOG_CLOSED, .file = member->id},
                               NULL);
    return error;
}

static struct catalog_entry log_entry(const struct server *server, enum tier tier)
{
    return (struct catalog_entry){.kind = CATALOG_LOG,
                                  .value = (uint16_t)tier,
                                  .stamp = server->control->first_chunk[tier] * CHUNK_BYTES,
                                  .size = server->pool.tiers[tier].capacity * CHUNK_BYTES};
}

static int fill(void *arg, struct catalog *fresh)
{
    const struct server *server = arg;
    int error = append_start(server, fresh);

    for (int tier = 0; !error && tier < TIER_COUNT; tier++) {
        if (server->space.logs[tier])
            error = append_text(fresh, log_entry(server, tier), server->space.logs[tier]);
    }
    if (!error && server->space.index)
        error = append_text(fresh, (struct catalog_entry){.kind = CATALOG_INDEX}, server->space.index);
    for (const struct member *member = server->members; !error && member; member = member->hh.next) {
        if (member->journal)
            error = append_member(fresh, member);
    }
    return error;
}

/* To be called where the members are as the catalog has them. */
static void shorten(struct server *server)
{
    char path[PATH_MAX];

    if (server->catalog.length < server->catalog_limit)
        return;
    run_file_path(path, server->folder, server->run, server->rank, RUN_CATALOG);
    catalog_rewrite(&server->catalog, path, fill, server);
    server->catalog_limit =
        4 * server->catalog.length + LEAST_LIMIT + 16 * (uint64_t)HASH_COUNT(server->members);
}

int journal_start(struct server *server)
{
    char path[PATH_MAX];

    run_file_path(path, server->folder, server->run, server->rank, RUN_CATALOG);
    server->catalog_limit = LEAST_LIMIT;
    int error = catalog_create(&server->catalog, path);
    return error ? error : fill(server, &server->catalog);
}

int journal_note_log(struct server *server, enum tier tier, const char *path)
{
    return append_text(&server->catalog, log_entry(server, tier), path);
}

int journal_open(struct member *member, const uint16_t *servers, size_t count)
{
    struct journal *journal = member->journal;

    if (journal && !journal->closed && journal->server_count == count && journal->mode == member->mode)
        return 0;
    shorten(member->server);
    struct journal wanted = {.servers = (uint16_t *)servers, .server_count = count, .mode = member->mode};
    int error = append_open(&member->server->catalog, member, &wanted);
    if (error)
        return error;
    if (!journal)
        journal = member->journal = NEW(struct journal);
    free(journal->servers);
    journal->servers = must_copy(servers, count * sizeof *servers);
    journal->server_count = count;
    journal->mode = member->mode;
    journal->closed = false;
    return 0;
}

/* A truncation to the same size or less says all that an earlier one does. */
static void keep_truncations(struct journal *journal, uint64_t newer_than, uint64_t shorter_than)
{
    size_t kept = 0;

    for (size_t i = 0; i < journal->truncation_count; i++) {
        if (journal->truncations[i].stamp > newer_than && journal->truncations[i].size < shorter_than)
            journal->truncations[kept++] = journal->truncations[i];
    }
    journal->truncation_count = kept;
}

int journal_note(struct member *member, struct catalog_entry entry)
{
    struct journal *journal = member->journal;

    if (!journal)
        return 0;
    shorten(member->server);
    entry.file = member->id;
    int error = catalog_append(&member->server->catalog, &entry, NULL);
    if (error)
        return error;
    if (entry.kind == CATALOG_TRUNCATE) {
        keep_truncations(journal, 0, entry.size);
        APPEND(journal->truncations, journal->truncation_count, entry);
    } else if (entry.kind == CATALOG_FLUSHED) {
        keep_truncations(journal, entry.stamp, UINT64_MAX);
    } else if (entry.kind == CATALOG_DISK) {
        journal->disk = entry;
    } else if (entry.kind == CATALOG_CLOSED) {
        journal->closed = true;
    }
    return 0;
}

int journal_rename(struct member *member, const char *path)
{
    struct catalog_entry entry = {.kind = CATALOG_RENAME, .file = member->id};

    free(member->path);
    member->path = must_have(strdup(path));
    return member->journal ? append_text(&member->server->catalog, entry, path) : 0;
}

void journal_drop(struct member *member)
{
    if (!member->journal)
        return;
    /* If this fails, recovery finds the file gone or unmarked, and at worst saves what nobody wants. */
    journal_note(member, (struct catalog_entry){.kind = CATALOG_DROPPED});
    free(member->journal->servers);
    free(member->journal->truncations);
    free(member->journal);
    member->journal = NULL;
}
