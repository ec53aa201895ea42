#include "server/api/roll_call.h"

#include "common/fatal.h"
#include "recovery/board.h"
#include "server/api/stop.h"
#include "server/runtime/calls.h"
#include "server/runtime/disk.h"
#include "server/runtime/roles.h"
#include "server/runtime/task.h"

#include <math.h>
#include <stdio.h>

/* Time is counted in pauses, so that a job that was suspended as a whole takes nobody for lost. */
#define PAUSES_PER_TIMEOUT 4
#define ROLL_PAUSE 0.05
#define ROLL_SECONDS 5.0
#define BOARD_SECONDS 10.0

struct probe {
    struct server *server;
    int rank;
    bool is_unanswered;
};

struct roll {
    struct probe *probes; /* By rank. */
    struct mutex mutex;
    char *silent_hosts; /* With commas between. */
    bool is_posting;
};

static void ping(void *arg)
{
    struct probe *probe = arg;

    peer_call(probe->server, probe->rank, TO_PEER(ping, 0), NULL);
    probe->is_unanswered = false;
}

static void ask(struct probe *probe)
{
    task_start_once(&probe->is_unanswered, ping, probe);
}

static uint64_t count_unanswered(const struct server *server)
{
    uint64_t count = 0;

    for (int rank = 0; rank < server->count; rank++)
        count += server->roll->probes[rank].is_unanswered;
    return count;
}

static bool is_host_silent(const struct server *server, const char *host)
{
    for (int rank = 0; rank < server->count; rank++) {
        if (server->roll->probes[rank].is_unanswered && strcmp(role_of(server, rank)->host, host) == 0)
            return true;
    }
    return false;
}

/* Returns whether they are at most half of all hosts. If not, it is probably this one that is cut off. */
static bool name_silent_hosts(const struct server *server, char **names)
{
    size_t length;
    FILE *out = must_have(open_memstream(names, &length));
    int hosts = 0;
    int silent = 0;

    for (int rank = 0; rank < server->count; rank++) {
        const struct role *role = role_of(server, rank);

        hosts += role->is_first_on_host;
        if (role->is_first_on_host && is_host_silent(server, role->host))
            fprintf(out, "%s%s", silent++ > 0 ? "," : "", role->host);
    }
    must(fclose(out) == 0 ? 0 : -ENOMEM);
    return 2 * silent <= hosts;
}

static int put_on_board(void *arg)
{
    const struct server *server = arg;
    const struct board board = board_of(server->settings.state_dir, server->run);
    const char *hosts = server->roll->silent_hosts;

    return board_has(&board, POSTING_ROSTER, 0) == 1
               ? board_put(&board, POSTING_SILENT, 0, hosts, strlen(hosts) + 1)
               : 0;
}

static void post(void *arg)
{
    struct server *server = arg;

    disk_run(server, LANE_STATE_FOLDER, put_on_board, server);
    server->roll->is_posting = false;
}

static void break_off_all(void *arg)
{
    struct server *server = arg;

    for (int rank = 0; rank < server->count; rank++) {
        if (!server->roll->probes[rank].is_unanswered)
            peer_post(server, rank, TO_PEER(break_off, 0));
    }
}

/* Returns how many servers are silent. */
static uint64_t call_roll(struct server *server)
{
    struct roll *roll = server->roll;
    const double timeout = server->settings.peer_timeout;
    const int pauses = (int)ceil((timeout > 0 ? fmin(timeout, ROLL_SECONDS) : ROLL_SECONDS) / ROLL_PAUSE);

    mutex_lock(&roll->mutex);
    for (int rank = 0; rank < server->count; rank++)
        ask(&roll->probes[rank]);
    for (int i = 0; i < pauses && count_unanswered(server) > 0; i++)
        task_sleep(ROLL_PAUSE);
    const uint64_t silent = count_unanswered(server);
    if (silent > 0 && !roll->silent_hosts) {
        if (name_silent_hosts(server, &roll->silent_hosts))
            task_start_once(&roll->is_posting, post, server);
        log_warning("%s gets no answer from %s, which counts as lost. The servers stop, and keep their logs "
                    "for recovery.",
                    server->host, roll->silent_hosts);
        for (int i = 0; i < (int)(BOARD_SECONDS / ROLL_PAUSE) && roll->is_posting; i++)
            task_sleep(ROLL_PAUSE);
        /* A task of its own, so that the reply to a request is on its way first. */
        task_start(break_off_all, server);
    }
    mutex_unlock(&roll->mutex);
    return silent;
}

static void watch_next(void *arg)
{
    struct server *server = arg;
    struct probe *next = &server->roll->probes[(server->rank + 1) % server->count];

    for (int missed = 0; missed < PAUSES_PER_TIMEOUT || call_roll(server) == 0;) {
        ask(next);
        task_sleep(server->settings.peer_timeout / PAUSES_PER_TIMEOUT);
        missed = next->is_unanswered ? missed + 1 : 0;
    }
}

void roll_start(struct server *server)
{
    server->roll = NEW(struct roll);
    server->roll->probes = must_have(calloc((size_t)server->count, sizeof(struct probe)));
    for (int rank = 0; rank < server->count; rank++)
        server->roll->probes[rank] = (struct probe){server, rank, false};
    if (server->count > 1 && server->settings.peer_timeout > 0)
        task_start(watch_next, server);
}

int on_ping(struct request *request, const struct ping_message *message)
{
    (void)request, (void)message;
    return 0;
}

int on_roll_call(struct request *request, const struct roll_call_message *message)
{
    (void)message;
    return reply_with(request, &(uint64_t){call_roll(request->server)}, sizeof(uint64_t));
}

int on_break_off(struct request *request, const struct break_off_message *message)
{
    (void)message;
    stop_break_off(request->server);
    return 0;
}
