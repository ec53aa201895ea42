/* Joining and leaving an instance. */
#include "client/remote.h"
#include "client/state.h"

#include "common/clock.h"
#include "common/instance.h"
#include "common/log.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define RETRY_SECONDS 0.005

/* The period is prime, to stay out of step with whatever happens once a chunk. */
enum { ALWAYS_TIMED_SIZE = 32 << 10, ALWAYS_TIMED_CALLS = 1024, SAMPLE_PERIOD = 31 };

static void adopt_defaults(struct settings *ours, const struct settings *servers)
{
    const bool waits_at_exit = ours->wait_at_exit;

#define OPTION(name, kind, fallback, help)                                                                   \
    if (ours->source.name == SOURCE_DEFAULT)                                                                 \
        memcpy(&ours->name, &servers->name, sizeof ours->name);
#include "common/options.def"
#undef OPTION
    memcpy(ours->bb_dir, servers->bb_dir, sizeof ours->bb_dir);
    memcpy(ours->defer, servers->defer, sizeof ours->defer);
    /* The default of this setting depends on how the program was started. */
    if (servers->source.wait_at_exit == SOURCE_DEFAULT)
        ours->wait_at_exit = waits_at_exit;
}

static int reach_server(struct client *client, const struct keeper *keeper, const struct hello_message *hello,
                        double patience)
{
    const double deadline = seconds_now() + patience;
    struct settings servers;
    char folder[PATH_MAX];

    for (;;) {
        int error = instance_folder(&client->settings, false, folder);
        if (error == 0 || error == -ENOENT)
            error = connect_here_or_remote(&client->link, &client->settings, keeper, error ? NULL : folder,
                                           hello, &servers);
        if (error == 0)
            adopt_defaults(&client->settings, &servers);
        /* -EIO means that a server was just exiting, and its successor may be starting. */
        if (error != -ENOENT && error != -ECONNREFUSED && error != -EIO)
            return error;
        if (seconds_now() >= deadline && error == -ECONNREFUSED)
            return explain(error,
                           "no server of instance '%s' runs on this node, and %s. If its servers have died, "
                           "run `univistor recover`",
                           client->settings.instance, explanation(error));
        if (seconds_now() >= deadline)
            return explain(-ECONNREFUSED,
                           "no server of instance '%s' runs on this node. Start the job with `univistor "
                           "run`, or run `univistor start` first",
                           client->settings.instance);
        sleep_seconds(RETRY_SECONDS);
    }
}

int client_connect(const struct settings *settings, const struct client_identity *identity, double patience,
                   struct client **result)
{
    struct client *client = calloc(1, sizeof *client);

    if (!client)
        return -ENOMEM;
    client->settings = *settings;
    client->users = 1;
    client->is_proxy = identity->origin != 0;
    pthread_mutex_init(&client->attach_lock, NULL);
    pthread_mutex_init(&client->write_lock, NULL);
    pthread_mutex_init(&client->read_lock, NULL);
    for (int i = 0; i < TIER_COUNT; i++)
        client->logs[i] = -1;
    for (int i = 0; i < SHARED_LOGS; i++)
        client->shared_logs[i].server = -1;

    struct hello_message hello = {.job = identity->job,
                                  .role = identity->role,
                                  .rank = identity->rank,
                                  .node_rank = identity->node_rank,
                                  .node_size = identity->node_size,
                                  .origin = identity->origin};
    int error = reach_server(client, identity->keeper, &hello, patience);
    if (error == 0 && identity->role != ROLE_TOOL)
        error = client_attach(client);
    if (error)
        client_disconnect(client);
    else
        *result = client;
    return error;
}

int client_enlist(struct client *client, const struct client_identity *identity)
{
    /* An earlier try may have failed on another rank. */
    const int error =
        client->is_enlisted
            ? 0
            : link_call(&client->link,
                        CALL(enlist, identity->job, identity->rank, identity->node_rank, identity->node_size),
                        NULL);

    if (error)
        return error;
    client->is_enlisted = true;
    client->link.server.job = identity->job;
    client->link.server.rank = identity->rank;
    client->users++;
    return 0;
}

void client_disconnect(struct client *client)
{
    if (!client || --client->users > 0)
        return;
    link_close(&client->link);
    for (int i = 0; i < TIER_COUNT; i++) {
        appender_release(&client->appenders[i]);
        if (client->logs[i] >= 0)
            client->link.keeper->close(client->logs[i]);
    }
    for (int i = 0; i < SHARED_LOGS; i++) {
        if (client->shared_logs[i].server >= 0)
            client->link.keeper->close(client->shared_logs[i].fd);
    }
    client_unmap(client);
    for (int i = 0; i < FILE_KINDS; i++)
        log_reader_release(&client->readers[i]);
    free((void *)client->populated);
    free(client->words);
    free(client);
}

bool client_is_live(const struct client *client)
{
    return link_is_remote(&client->link) ? !client->link.is_broken : control_is_live(client->control);
}

bool client_has_lost_server(struct client *client)
{
    pthread_mutex_lock(&client->link.lock);
    bool lost = client->link.idle == NULL || client->link.is_broken;
    pthread_mutex_unlock(&client->link.lock);
    return lost;
}

bool client_is_remote(const struct client *client)
{
    return link_is_remote(&client->link);
}

const struct settings *client_settings(const struct client *client)
{
    return &client->settings;
}

int client_server(const struct client *client)
{
    return (int)client->link.server.server;
}

int client_server_count(const struct client *client)
{
    return (int)client->link.server.servers;
}

uint64_t client_run(const struct client *client)
{
    return client->link.server.run;
}

unsigned client_timing_weight(uint64_t bytes)
{
    static _Atomic uint64_t small_calls;

    if (bytes >= ALWAYS_TIMED_SIZE)
        return 1;
    counter_add(&small_calls, 1);
    const uint64_t number = atomic_load_explicit(&small_calls, memory_order_relaxed);
    if (number <= ALWAYS_TIMED_CALLS)
        return 1;
    return number % SAMPLE_PERIOD == 0 ? SAMPLE_PERIOD : 0;
}

void client_count_blocked(struct client *client, double seconds, unsigned weight)
{
    if (!client->ring)
        return;
    /* Threads may lose each other's additions; a locked add would cost every small write. */
    counter_add(&client->ring->counters.blocked_ns, (uint64_t)(seconds * 1e9) * weight);
    atomic_raise(&client->ring->counters.slowest_ns, (uint64_t)(seconds * 1e9));
}
