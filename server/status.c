/* The status of the whole instance, as JSON. */
#include "server/server.h"

#include "metadata/metadata.h"
#include "scheduler/scheduler.h"

static json_t *by_tier(const uint64_t bytes[TIER_COUNT])
{
    json_t *object = json_object();

    for (enum tier tier = 0; tier < TIER_COUNT; tier++)
        json_object_set_new(object, tier_name(tier), json_integer((json_int_t)bytes[tier]));
    return object;
}

static int reply_json(struct request *request, json_t *value)
{
    char *text = must_have(json_dumps(value, JSON_COMPACT));

    reply_with(request, text, strlen(text));
    free(text);
    json_decref(value);
    return 0;
}

static json_t *describe_server(const struct server *server)
{
    const struct pool_tier *dram = &server->pool.tiers[TIER_DRAM];
    uint64_t capacity[TIER_COUNT];
    uint64_t free_bytes[TIER_COUNT];

    for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
        capacity[tier] = server->pool.tiers[tier].capacity * CHUNK_BYTES;
        free_bytes[tier] = pool_available(&server->pool, tier) * CHUNK_BYTES;
    }
    return json_pack(
        "{s:i,s:o,s:i,s:I,s:I,s:I,s:b,s:b,s:o,s:o}", "rank", server->rank, "host", json_text(server->host),
        "pid", getpid(), "extents", (json_int_t)metadata_extent_count(server->metadata), "messages",
        (json_int_t)server->totals.messages, "prepared", (json_int_t)dram->made * (json_int_t)CHUNK_BYTES,
        "preparing", server->space.preparing, "huge_pages", !atomic_load(&server->control->small_pages),
        "capacity", by_tier(capacity), "free", by_tier(free_bytes));
}

static json_t *describe_totals(struct server *server, const struct totals *totals)
{
    const struct flushes *flushes = &server->flushes;
    uint64_t dirty_bytes;
    uint64_t dirty_files;

    listing_count_dirty(server, &dirty_bytes, &dirty_files);
    return json_pack(
        "{s:I,s:I,s:I,s:I,s:I,s:I,s:f,s:f,s:o}", "applications", (json_int_t)totals->applications, "opens",
        (json_int_t)totals->opens, "messages", (json_int_t)totals->messages, "dirty_bytes",
        (json_int_t)dirty_bytes, "dirty_files", (json_int_t)dirty_files, "flushed_bytes",
        (json_int_t)totals->flushed_bytes, "flush_seconds",
        totals->flush_seconds + (flushes->shares ? seconds_now() - flushes->busy_since : 0),
        "blocked_seconds", (double)totals->blocked_ns * 1e-9, "written_bytes", by_tier(totals->written));
}

static json_t *describe_bindings(const struct server *server)
{
    json_t *bindings = server->scheduler ? scheduler_bindings(server->scheduler) : json_array();
    json_t *binding;
    size_t i;

    json_array_foreach (bindings, i, binding)
        json_object_set_new(binding, "host", json_text(server->host));
    return bindings;
}

int on_report(struct request *request, const struct report_message *message)
{
    struct server *server = request->server;
    const struct totals totals = sessions_totals(server);

    (void)message;
    settle(server);
    return reply_json(request,
                      json_pack("{s:[o],s:{s:I,s:I,s:I,s:I},s:o,s:o,s:o}", "servers", describe_server(server),
                                "read_bytes", "local", (json_int_t)totals.read[READ_LOCAL], "shared",
                                (json_int_t)totals.read[READ_SHARED], "remote",
                                (json_int_t)totals.read[READ_REMOTE], "pfs",
                                (json_int_t)totals.read[READ_PFS], "totals", describe_totals(server, &totals),
                                "locks", coupling_locks(server), "bindings", describe_bindings(server)));
}

/* Lists are joined and numbers added. Servers flush side by side, so of their times the longest counts. */
static void merge(json_t *sum, json_t *part) /* NOLINT(misc-no-recursion): two levels. */
{
    const char *key;
    json_t *value;

    json_object_foreach (part, key, value) {
        json_t *old = json_object_get(sum, key);

        if (!old)
            json_object_set(sum, key, value);
        else if (json_is_array(old))
            json_array_extend(old, value);
        else if (json_is_object(old))
            merge(old, value);
        else if (json_is_integer(old))
            json_integer_set(old, json_integer_value(old) + json_integer_value(value));
        else if (strcmp(key, "flush_seconds") != 0)
            json_real_set(old, json_real_value(old) + json_real_value(value));
        else if (json_real_value(value) > json_real_value(old))
            json_real_set(old, json_real_value(value));
    }
}

static json_t *describe_files(struct server *server)
{
    struct packet *listing = listing_make(server);
    json_t *files = json_array();

    for (size_t at = 0; at < listing->header.length;) {
        const struct list_entry *entry = (const void *)(listing->body + at);
        json_t *file = json_pack("{s:o,s:I,s:s,s:I,s:o}", "path", json_text(list_entry_path(entry)), "size",
                                 (json_int_t)entry->size, "state", entry->state, "dirty",
                                 (json_int_t)entry->dirty, "bytes", by_tier(entry->bytes));
        if (*list_entry_error(entry))
            json_object_set_new(file, "error", json_text(list_entry_error(entry)));
        json_array_append_new(files, file);
        at += entry->length;
    }
    free(listing);
    return files;
}

int on_status(struct request *request, const struct status_message *message)
{
    struct server *server = request->server;
    struct packet **replies = peer_call_all(server, TO_PEER(report, 0));
    json_t *status = json_pack("{s:o}", "instance", json_text(server->settings.instance));

    for (int rank = 0; rank < server->count; rank++) {
        json_t *part = must_have(json_loads(replies[rank]->body, 0, NULL));
        merge(status, part);
        json_decref(part);
    }
    replies_free(server, replies);
    if (message->files)
        json_object_set_new(status, "files", describe_files(server));
    return reply_json(request, status);
}
