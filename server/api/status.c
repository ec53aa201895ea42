#include "server/api/status.h"

#include "common/fatal.h"
#include "common/json_text.h"
#include "server/api/bypassed.h"
#include "server/api/listing.h"
#include "server/api/sessions.h"
#include "server/deferred/deferral.h"
#include "server/home/homes.h"
#include "server/hosts/bridge.h"
#include "server/hosts/placement.h"
#include "server/hosts/workflow.h"
#include "server/member/copies.h"
#include "server/member/descriptors.h"
#include "server/member/drain.h"
#include "server/member/extents.h"
#include "server/member/logs.h"
#include "server/member/share.h"
#include "server/runtime/calls.h"
#include "server/runtime/roles.h"
#include "server/space/growth.h"
#include "server/space/lender.h"
#include "server/space/overflow.h"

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
    const struct pool *pool = logs_pool(server);
    const struct pool_tier *dram = &pool->tiers[TIER_DRAM];
    uint64_t capacity[TIER_COUNT];
    uint64_t free_bytes[TIER_COUNT];

    for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
        capacity[tier] = pool->tiers[tier].capacity * CHUNK_BYTES;
        free_bytes[tier] = pool_available(pool, tier) * CHUNK_BYTES;
    }
    const struct role *role = own_role(server);
    return json_pack(
        "{s:i,s:o,s:i,s:I,s:I,s:I,s:b,s:b,s:o,s:o,s:b,s:o,s:I,s:o,s:i}", "rank", server->rank, "host",
        json_text(server->host), "pid", getpid(), "extents", (json_int_t)extents_count(server), "messages",
        (json_int_t)calls_message_count(server), "prepared", (json_int_t)dram->made * (json_int_t)CHUNK_BYTES,
        "preparing", growth_is_under_way(server), "huge_pages", !atomic_load(&server->control->small_pages),
        "capacity", by_tier(capacity), "free", by_tier(free_bytes), "storage", role->is_storage, "partner",
        role->partner == NO_SERVER ? json_null() : json_integer(role->partner), "lent",
        (json_int_t)lender_bytes(server), "bridge",
        bridge_address(server) ? json_string(bridge_address_text(bridge_address(server)).text) : json_null(),
        "remote_clients", (int)sessions_count_remote(server));
}

static json_t *describe_totals(const struct server *server, const struct session_totals *totals,
                               const struct deferral_totals *drafts)
{
    const struct share_totals flushed = shares_totals(server);
    const struct lag_totals lag = homes_lag(server);
    uint64_t dirty_bytes = drafts->bytes;

    for (const struct member *member = NULL; (member = member_next_holding(server, member));)
        dirty_bytes += member_facts(member).dirty;
    return json_pack(
        "{s:I,s:I,s:I,s:I,s:I,s:I,s:f,s:f,s:f,s:o,s:f,s:f,s:f,s:I,s:I,s:f,s:i}", "applications",
        (json_int_t)totals->applications, "opens", (json_int_t)totals->opens, "messages",
        (json_int_t)calls_message_count(server), "dirty_bytes", (json_int_t)dirty_bytes, "dirty_files",
        (json_int_t)homes_count_dirty(server) + (json_int_t)drafts->files, "flushed_bytes",
        (json_int_t)flushed.bytes, "flush_seconds", flushed.seconds, "blocked_seconds",
        (double)totals->blocked_ns * 1e-9, "slowest_call_seconds", (double)totals->slowest_ns * 1e-9,
        "written_bytes", by_tier(totals->written), "lag_seconds", fmax(lag.lag, drafts->lag), "skipped_lag",
        lag.skipped_lag, "peak_lag_seconds", lag.peak_lag, "late_files", (json_int_t)lag.late_files,
        "skipped_files", (json_int_t)lag.skipped_files, "waited_seconds", server->activity.waited_seconds,
        "late_servers", lag.is_late || server->activity.waiting_writers > 0);
}

static json_t *describe_copies(const struct server *server)
{
    const struct copy_totals copies = copies_totals(server);

    return json_pack("{s:I,s:I,s:I}", "sent_bytes", (json_int_t)copies.sent, "held_bytes",
                     (json_int_t)copies.held, "disk_waits", (json_int_t)homes_count_uncopied(server));
}

static json_t *describe_overflow(const struct server *server)
{
    uint64_t held = 0;

    for (const struct member *member = NULL; (member = member_next_holding(server, member));)
        held += member_facts(member).overflow;
    return json_pack("{s:I,s:I}", "sent_bytes", (json_int_t)overflow_total(server), "held_bytes",
                     (json_int_t)held);
}

static json_t *describe_drafts(const struct deferral_totals *drafts)
{
    return json_pack("{s:I,s:I,s:I,s:I}", "files", (json_int_t)drafts->files, "folders",
                     (json_int_t)drafts->folders, "made", (json_int_t)drafts->made, "made_real",
                     (json_int_t)drafts->made_real);
}

int on_report(struct request *request, const struct report_message *message)
{
    struct server *server = request->server;
    const struct session_totals totals = sessions_totals(server);
    const struct deferral_totals drafts = deferral_totals(server);

    (void)message;
    drain(server);
    return reply_json(
        request,
        json_pack("{s:[o],s:{s:I,s:I,s:I,s:I},s:o,s:o,s:o,s:o,s:o,s:o,s:o}", "servers",
                  describe_server(server), "read_bytes", "local", (json_int_t)totals.read[READ_LOCAL],
                  "shared", (json_int_t)totals.read[READ_SHARED], "remote",
                  (json_int_t)totals.read[READ_REMOTE], "pfs", (json_int_t)totals.read[READ_PFS], "totals",
                  describe_totals(server, &totals, &drafts), "locks", workflow_host_locks(server), "bindings",
                  placement_bindings(server), "bypassed", bypassed_describe(server), "copies",
                  describe_copies(server), "overflow", describe_overflow(server), "drafts",
                  describe_drafts(&drafts)));
}

/* Lists are joined and numbers added. Servers work side by side, so of their own times the longest counts. */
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
        else if (strcmp(key, "blocked_seconds") == 0)
            json_real_set(old, json_real_value(old) + json_real_value(value));
        else if (json_real_value(value) > json_real_value(old))
            json_real_set(old, json_real_value(value));
    }
}

/* Works out the instance's lag, and whether the disk keeps up. The totals "skipped_lag" and "late_servers"
 * serve only this, so they are removed. */
static void judge_lag(json_t *status)
{
    json_t *totals = json_object_get(status, "totals");
    json_t *lag = json_object_get(totals, "lag_seconds");
    json_t *peak = json_object_get(totals, "peak_lag_seconds");
    const struct survey survey = {.lag = json_real_value(lag),
                                  .skipped_lag = json_real_value(json_object_get(totals, "skipped_lag"))};
    const bool is_late = json_integer_value(json_object_get(totals, "late_servers")) > 0;

    json_real_set(lag, survey_lag(&survey));
    json_real_set(peak, fmax(json_real_value(peak), survey_lag(&survey)));
    json_object_set_new(status, "disk_keeps_up", json_boolean(!is_late || survey.lag == 0));
    json_object_del(totals, "skipped_lag");
    json_object_del(totals, "late_servers");
}

static json_t *describe_files(struct server *server)
{
    struct packet *listing = listing_make(server);
    json_t *files = json_array();

    for (size_t at = 0; at < listing->header.length;) {
        const struct list_entry *entry = (const void *)(listing->body + at);
        json_t *file =
            json_pack("{s:o,s:I,s:s,s:I,s:o,s:I}", "path", json_text(list_entry_path(entry)), "size",
                      (json_int_t)entry->size, "state", entry->state, "dirty", (json_int_t)entry->dirty,
                      "bytes", by_tier(entry->bytes), "overflow", (json_int_t)entry->overflow);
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
    json_t *status = json_pack("{s:o,s:{s:I}}", "instance", json_text(server->settings.instance), "copies",
                               "wanted", (json_int_t)server->settings.copies);

    for (int rank = 0; rank < server->count; rank++) {
        json_t *part = must_have(json_loads(replies[rank]->body, 0, NULL));
        merge(status, part);
        json_decref(part);
    }
    replies_free(server, replies);
    judge_lag(status);
    if (message->files)
        json_object_set_new(status, "files", describe_files(server));
    return reply_json(request, status);
}
