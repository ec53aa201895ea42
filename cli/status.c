#include "cli/status.h"

#include "cli/command.h"
#include "cli/connection.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/run_fate.h"
#include "common/clock.h"
#include "common/value.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define END_SECONDS 5.0

#define HARMLESS_LAG_SECONDS 1

#define FILES_SHOWN 20

/* Prints a JSON object of byte counts in the form "3.0 GiB (dram 2.0 GiB, ssd 1.0 GiB)". */
static void print_split(FILE *out, json_t *parts)
{
    const char *separator = " (";
    uint64_t total = 0;
    const char *name;
    json_t *bytes;

    json_object_foreach (parts, name, bytes)
        total += (uint64_t)json_integer_value(bytes);
    fputs(size_text(total).text, out);
    json_object_foreach (parts, name, bytes) {
        if (json_integer_value(bytes) > 0) {
            fprintf(out, "%s%s %s", separator, name, size_text((uint64_t)json_integer_value(bytes)).text);
            separator = ", ";
        }
    }
    if (total > 0)
        fputc(')', out);
}

static struct short_text seconds_of(const json_t *totals, const char *key)
{
    return duration_text(json_seconds(totals, key));
}

static const char *likely_reason(const struct settings *settings, const json_t *totals)
{
    if (settings->posix[0])
        return "no file that UNIVISTOR_POSIX names was cached, and none was opened through MPI-IO.\n"
               "           A pattern with a slash is held against the whole path";
    if (json_count(totals, "applications") == 0)
        return "no MPI program connected.\n"
               "           Unless a warning above names its MPI, it is linked statically, or LD_PRELOAD did "
               "not reach it";
    if (settings->include[0] || settings->exclude[0])
        return "it opened no cached file through MPI-IO.\n"
               "           UNIVISTOR_INCLUDE or UNIVISTOR_EXCLUDE may have left its files out";
    return "it opened no cached file through MPI-IO.\n"
           "           It probably writes with POSIX, stdio or serial HDF5";
}

void print_run_summary(const struct settings *settings, const json_t *status, double waited)
{
    const json_t *totals = json_object_get(status, "totals");

    if (json_count(totals, "opens") == 0 && json_count(json_object_get(status, "drafts"), "made") == 0) {
        log_warning("warning: the job never used the driver: %s. See `univistor doctor PROGRAM`.",
                    likely_reason(settings, totals));
        return;
    }
    fputs("univistor: wrote ", stderr);
    print_split(stderr, json_object_get(totals, "written_bytes"));
    fputs(", read ", stderr);
    print_split(stderr, json_object_get(status, "read_bytes"));
    fputc('\n', stderr);
    log_warning("ranks were blocked in I/O for %s; the slowest call took %s",
                seconds_of(totals, "blocked_seconds").text, seconds_of(totals, "slowest_call_seconds").text);
    log_warning("flushed %s in %s; the job waited %s for that at its end",
                size_text(json_count(totals, "flushed_bytes")).text, seconds_of(totals, "flush_seconds").text,
                duration_text(waited).text);
    if (json_seconds(totals, "waited_seconds") > 0)
        log_warning("programs waited %s for the flush before that",
                    seconds_of(totals, "waited_seconds").text);
    log_warning("peak lag %s (the age of the oldest data that was not on disk)",
                seconds_of(totals, "peak_lag_seconds").text);
}

/* `lag` is the key of the age to name, and `cost` the words before it. */
static void print_lag_warning(FILE *out, const char *label, const json_t *totals, const char *cost,
                              const char *lag)
{
    const int indent = (int)strcspn(label, ":") + 2;

    fprintf(out,
            "%sthe disk cannot keep up (files late: %ju, skipped: %ju).\n"
            "%*sA lost node %s %s of results, and the step in progress.\n"
            "%*sSet UNIVISTOR_MAX_LAG to bound that, or write checkpoints less often.\n",
            label, (uintmax_t)json_count(totals, "late_files"),
            (uintmax_t)json_count(totals, "skipped_files"), indent, "", cost, seconds_of(totals, lag).text,
            indent, "");
}

/* A short lag gets no warning: lock files and journals outrun any disk, but only for a moment. */
void warn_if_disk_fell_behind(const json_t *status)
{
    const json_t *totals = json_object_get(status, "totals");

    if ((json_count(totals, "late_files") > 0 || json_count(totals, "skipped_files") > 0) &&
        json_seconds(totals, "peak_lag_seconds") >= HARMLESS_LAG_SECONDS)
        print_lag_warning(stderr, "univistor: warning: ", totals, "would have cost up to",
                          "peak_lag_seconds");
}

static void print_file(json_t *file, bool has_overflow)
{
    const json_t *bytes = json_object_get(file, "bytes");

    printf("%-14s %10s %10s", json_member_text(file, "state"), size_text(json_count(file, "size")).text,
           size_text(json_count(file, "dirty")).text);
    for (enum tier tier = 0; tier < TIER_COUNT; tier++)
        printf(" %10s", size_text(json_count(bytes, tier_name(tier))).text);
    if (has_overflow)
        printf(" %10s", size_text(json_count(file, "overflow")).text);
    fputs("  ", stdout);
    print_name(stdout, json_member_text(file, "path"));
    putchar('\n');
    if (*json_member_text(file, "error"))
        printf("    %s\n", json_member_text(file, "error"));
}

/* Dirty files come first. */
static void print_files(const json_t *files, bool has_overflow)
{
    size_t shown = 0;
    json_t *file;
    size_t i;

    if (json_array_size(files) > 0)
        printf("\n%-14s %10s %10s %10s %10s %10s %10s%s  PATH\n", "STATE", "SIZE", "DIRTY", "DRAM", "SSD",
               "BB", "PFS", has_overflow ? "   OVERFLOW" : "");
    for (int dirty = 1; dirty >= 0; dirty--) {
        json_array_foreach (files, i, file) {
            if (shown < FILES_SHOWN && (json_count(file, "dirty") > 0) == dirty) {
                print_file(file, has_overflow);
                shown++;
            }
        }
    }
    if (shown < json_array_size(files))
        printf("and %zu more: see `univistor ls`\n", json_array_size(files) - shown);
}

static void print_claims(const json_t *lock, const char *list, const char *verb)
{
    json_t *claim;
    size_t i;

    json_array_foreach (json_object_get(lock, list), i, claim) {
        print_name(stdout, json_member_text(claim, "program"));
        printf(" (pid %ju on %s) %s %s ", (uintmax_t)json_count(claim, "pid"),
               json_member_text(claim, "host"), verb, json_member_text(claim, "mode"));
        print_name(stdout, json_member_text(lock, "path"));
        printf(", since %s\n", seconds_of(claim, "seconds").text);
    }
}

static void print_locks(const json_t *locks)
{
    json_t *lock;
    size_t i;

    if (json_array_size(locks) > 0)
        putchar('\n');
    json_array_foreach (locks, i, lock) {
        print_claims(lock, "holders", "has the lock to");
        print_claims(lock, "waiters", "waits to");
    }
}

static void print_lag(const json_t *status)
{
    const json_t *totals = json_object_get(status, "totals");

    printf("Lag       %s (the age of the oldest data that is not on disk); at most %s so far\n",
           seconds_of(totals, "lag_seconds").text, seconds_of(totals, "peak_lag_seconds").text);
    if (json_seconds(totals, "waited_seconds") > 0)
        printf("Waited    %s for the flush\n", seconds_of(totals, "waited_seconds").text);
    if (json_is_false(json_object_get(status, "disk_keeps_up")))
        print_lag_warning(stdout, "warning: ", totals, "would now cost the last", "lag_seconds");
}

/* Adds up that member over all servers. A member that is a string counts as 1. */
static uint64_t sum_of(const json_t *servers, const char *key)
{
    uint64_t sum = 0;
    json_t *server;
    size_t i;

    json_array_foreach (servers, i, server)
        sum += json_count(server, key) + json_is_string(json_object_get(server, key));
    return sum;
}

static void print_storage(const json_t *status)
{
    const json_t *servers = json_object_get(status, "servers");
    const char *last = NULL;
    json_t *server;
    size_t i;

    json_array_foreach (servers, i, server) {
        const char *host = json_member_text(server, "host");

        if (!json_is_true(json_object_get(server, "storage")) || (last && strcmp(last, host) == 0))
            continue;
        printf("%s%s", last ? ", " : "Storage   ", host);
        last = host;
    }
    if (last)
        printf("; %s of overflow there now\n",
               size_text(json_count(json_object_get(status, "overflow"), "held_bytes")).text);
}

static void print_other_nodes(const json_t *status)
{
    const json_t *servers = json_object_get(status, "servers");
    const json_t *copies = json_object_get(status, "copies");

    if (json_count(copies, "wanted") > 1 || json_count(copies, "sent_bytes") > 0 ||
        json_count(copies, "disk_waits") > 0)
        printf("Copies    %s on partners now; closes and syncs that waited for the disk instead: %ju\n",
               size_text(json_count(copies, "held_bytes")).text, (uintmax_t)json_count(copies, "disk_waits"));
    print_storage(status);
    if (sum_of(servers, "bridge") > 0)
        printf("Bridges   %ju; remote clients: %ju\n", (uintmax_t)sum_of(servers, "bridge"),
               (uintmax_t)sum_of(servers, "remote_clients"));
}

static void print_status(const char *instance, const json_t *status)
{
    const json_t *totals = json_object_get(status, "totals");
    const json_t *servers = json_object_get(status, "servers");
    size_t count = json_array_size(servers);

    printf("Instance  %s\nServers   %zu, on %s", instance, count,
           json_member_text(json_array_get(servers, 0), "host"));
    if (count > 1)
        printf("%s%s", count > 2 ? " to " : " and ",
               json_member_text(json_array_get(servers, count - 1), "host"));
    fputs("\nWritten   ", stdout);
    print_split(stdout, json_object_get(totals, "written_bytes"));
    fputs("\nRead      ", stdout);
    print_split(stdout, json_object_get(status, "read_bytes"));
    printf("\nFlushed   %s in %s\nDirty     %s in %ju of %zu files\n",
           size_text(json_count(totals, "flushed_bytes")).text, seconds_of(totals, "flush_seconds").text,
           size_text(json_count(totals, "dirty_bytes")).text, (uintmax_t)json_count(totals, "dirty_files"),
           json_array_size(json_object_get(status, "files")));
    print_other_nodes(status);
    print_lag(status);
    print_files(json_object_get(status, "files"),
                json_count(json_object_get(status, "overflow"), "held_bytes") > 0);
    print_locks(json_object_get(status, "locks"));
}

static int show_status(const struct invocation *invocation, struct client *client)
{
    bool watch = flag_given(invocation, "watch");
    json_t *status;
    int error = fetch_status(client, true, &status);

    if (error)
        return fail(error);
    if (flag_given(invocation, "json") && !watch)
        return print_json(status);
    if (flag_given(invocation, "json")) {
        json_dumpf(status, stdout, JSON_COMPACT);
    } else {
        if (watch && isatty(STDOUT_FILENO))
            fputs("\033[H\033[J", stdout);
        print_status(invocation->settings.instance, status);
    }
    if (watch)
        putchar('\n');
    json_decref(status);
    return EXIT_SUCCESS;
}

/* The other servers may outlive this node's by a moment. */
static int tell_of_end(const struct settings *settings, uint64_t run)
{
    const double deadline = seconds_now() + END_SECONDS;

    while (run_fate(settings, run) == RUN_LIVES && seconds_now() < deadline)
        sleep_seconds(END_SECONDS / 100);
    if (run_fate(settings, run) != RUN_IS_DEAD)
        return EXIT_SUCCESS;
    return fail(explain(-EIO, "the servers have ended without a flush. Run `univistor recover`."));
}

static int run_status(struct invocation *invocation)
{
    const char *interval_text = flag_value(invocation, "interval");
    double interval = 1;
    struct client *client;

    if (interval_text && (!parse_seconds(interval_text, &interval) || interval <= 0))
        return usage_error(invocation, "--interval cannot be '%s': give a time such as 2 or 0.5.",
                           interval_text);

    int error = connect_to_instance(&invocation->settings, &client);

    if (error)
        return fail(error);
    const uint64_t run = client_run(client);
    do {
        int status = show_status(invocation, client);

        client_disconnect(client);
        if (status != EXIT_SUCCESS || !flag_given(invocation, "watch") || fflush(stdout) != 0)
            return status;
        sleep_seconds(interval);
    } while (connect_to_instance(&invocation->settings, &client) == 0);
    return tell_of_end(&invocation->settings, run);
}

const struct command status_command = {
    .name = "status",
    .summary = "Show the servers, and what is cached where",
    .details = "It covers the whole instance, from any of its nodes or through a bridge. With --watch it "
               "goes on until the servers "
               "stop, and JSON comes as one object a line.",
    .flags = {JSON_FLAG,
              {"watch", NULL, "Show it again and again", 'w'},
              {"interval", "TIME", "The pause for --watch (default 1)", 'n'}},
    .run = run_status,
};
