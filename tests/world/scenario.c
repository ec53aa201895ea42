#include "tests/world/scenario.h"

#include "client/client.h"
#include "server/member/share.h"
#include "store/record.h"
#include "tests/world/aftermath.h"
#include "tests/world/platform.h"
#include "tests/world/tally.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>

#define MOST_USERS 4
#define LONG_STALL (40 * SECONDS)

static struct {
    int servers;
    bool has_partners;
    int storage_nodes; /* They are the last. */
    struct settings settings;
    struct user users[MOST_USERS];
    struct aftermath aftermath;
} story;

/* The tiers are a few chunks each, so that jobs spill, evict and compact. */
static void choose_settings(struct settings *settings, int per_node)
{
    *settings = (struct settings){.instance = "simulated",
                                  .run_dir = "/shm",
                                  .state_dir = "/home/state",
                                  .pfs_dir = "/scratch",
                                  .dram_size = pick(6) * (uint64_t)per_node * CHUNK_BYTES,
                                  .ssd_size = (1 + pick(4)) * (uint64_t)per_node * CHUNK_BYTES,
                                  .bb_size = (1 + pick(4)) * (uint64_t)story.servers * CHUNK_BYTES,
                                  .index_memory = one_in(3) ? pick(600) : 160 * MIB,
                                  .flush_rate = one_in(8) ? 8 * MIB : 0,
                                  .flush_interval = 60,
                                  .max_lag = INFINITY,
                                  .keep_previous = true,
                                  .local_reads = true};
    snprintf(settings->ssd_dir, sizeof settings->ssd_dir, "%s", one_in(2) ? "/ssd" : "");
    snprintf(settings->bb_dir, sizeof settings->bb_dir, "%s", one_in(2) ? "/bb" : "");
}

static void choose_partners(struct settings *settings, int per_node)
{
    const int nodes = story.servers / per_node;

    story.storage_nodes = one_in(2) ? 0 : (int)pick(min_u64(4, (uint64_t)nodes));
    for (int node = nodes - story.storage_nodes; node < nodes; node++)
        sprintf(strchr(settings->storage_hosts, '\0'), "n%d,", node);
    settings->copies = story.storage_nodes > 0 && one_in(3) ? 1 : 2;
    settings->peer_timeout = 2;
    settings->dram_size =
        (story.storage_nodes > 0 ? 1 + pick(2) : pick(16)) * (uint64_t)per_node * CHUNK_BYTES;
    if (story.storage_nodes > 0 && one_in(2))
        settings->ssd_dir[0] = '\0';
}

static void count_partners_work(struct client *client, void *arg)
{
    char *text = NULL;
    json_t *status = client_status(client, false, &text) == 0 ? json_loads(text, 0, NULL) : NULL;

    (void)arg;
    if (json_integer_value(json_object_get(json_object_get(status, "copies"), "disk_waits")) > 0)
        tally(CLOSES_WITHOUT_COPY);
    if (json_integer_value(json_object_get(json_object_get(status, "overflow"), "sent_bytes")) > 0)
        tally(RUNS_WITH_OVERFLOW);
    if (story.storage_nodes > 0 && shares_totals(server_of(story.servers - 1)).bytes > 0)
        tally(FLUSHES_BY_STORAGE);
    json_decref(status);
    free(text);
}

/* Among the errors are those that UniviStor once used for meanings of its own. */
static void make_trouble(void)
{
    static const int errors[] = {EIO, ENOSPC, EDQUOT, ESTALE, ECANCELED, EAGAIN, EBADMSG, EPROTO, EBUSY};
    const enum disk_kind kind = one_in(2) ? DISK_PFS : (enum disk_kind)(1 + pick(DISK_KINDS - 1));
    struct disk *disk = disk_of((int)pick((uint64_t)story.aftermath.nodes), kind);

    if (one_in(3)) {
        const bool is_long = (kind == DISK_PFS || kind == DISK_HOME) && one_in(2);
        disk->stalled_until = network.now + (is_long ? LONG_STALL : pick(300 * MILLISECONDS));
        trace("disk %d stalls", kind);
        return;
    }
    disk->failure = errors[pick(sizeof errors / sizeof *errors)];
    disk->failure_odds = 1 + pick(30);
    disk->failing_until = network.now + pick(one_in(4) ? 3 * SECONDS : 200 * MILLISECONDS);
    trace("disk %d fails with %s", kind, strerror(disk->failure));
}

static void flush_all(struct client *client, void *arg)
{
    struct inode *before[MOST_USERS] = {0};
    const uint64_t began = network.now;

    (void)arg;
    for (size_t i = 0; i < story.aftermath.user_count; i++)
        before[i] = story.users[i].inode;
    const int error = client_flush_all(client, true);
    trace("a flush of all: %s", error ? explanation(error) : "done");
    for (size_t i = 0; !error && i < story.aftermath.user_count; i++) {
        if (before[i] && before[i] == story.users[i].inode)
            model_require_on_disk(&story.users[i].model, before[i], began, "a flush of all has succeeded");
    }
}

static void stop(struct client *client, void *leave)
{
    const int error = client_stop(client, false, *(bool *)leave);

    trace("a stop: %s", error ? explanation(error) : "done");
    if (!error)
        require_all_whole(&story.aftermath, "a stop has succeeded");
}

static int pick_node(void)
{
    return (int)pick((uint64_t)story.aftermath.nodes);
}

static void pause_a_while(void)
{
    thread_sleep(pick(one_in(10) ? SECONDS : one_in(2) ? 100 * MILLISECONDS : 20 * MILLISECONDS));
}

static void trouble_disks(void *arg)
{
    (void)arg;
    for (uint64_t faults = pick(5); faults > 0; faults--) {
        pause_a_while();
        make_trouble();
    }
}

static void flush_now_and_then(void *arg)
{
    (void)arg;
    for (uint64_t flushes = pick(3); flushes > 0; flushes--) {
        pause_a_while();
        run_tool(&story.settings, pick_node(), flush_all, NULL);
    }
}

/* Waits a while for a file that is closed and not on disk, and returns a node that has written to it. */
static int await_node_with_copies(void)
{
    for (int looks = 0; looks < 200; looks++, thread_sleep(pick(10 * MILLISECONDS))) {
        const struct user *user = &story.users[pick(story.aftermath.user_count)];
        int node = pick_node();

        if (!user->inode || !user->is_secured || !inode_is_behind(user->inode))
            continue;
        while (!(user->has_rank_on >> node & 1))
            node = pick_node();
        return one_in(4) ? story.aftermath.nodes - 1 : node;
    }
    return pick_node();
}

/* A fuse goes to several servers, since many are idle, and burns down in the middle of whatever they do. */
static void end_servers(void *arg)
{
    (void)arg;
    for (uint64_t pauses = 1 + pick(4); pauses > 0; pauses--)
        pause_a_while();
    if (story.has_partners)
        run_tool(&story.settings, pick_node(), count_partners_work, NULL);
    if (one_in(5) || (story.has_partners && !one_in(4))) {
        const int node = story.has_partners && !one_in(4) ? await_node_with_copies() : pick_node();

        story.aftermath.is_loss_silent = story.has_partners && story.aftermath.nodes > 1 && one_in(2);
        if (story.aftermath.is_loss_silent) {
            servers_die_silently();
            tally(SILENT_LOSSES);
        }
        trace("n%d is lost", node);
        story.aftermath.lost_node = node;
        node_kill(node);
        disks_lose_node(node);
        tally(NODES_LOST);
    } else if (one_in(6)) { /* As at the time limit of a job. */
        run_tool(&story.settings, pick_node(), stop, &(bool){true});
    } else if (one_in(4)) {
        process_kill(server_process((int)pick((uint64_t)story.servers)));
    } else {
        for (int rank = 0; rank < story.servers; rank++)
            server_process(rank)->fuse = 1 + pick(one_in(2) ? 300 : 3000);
    }
}

static void direct(void *arg)
{
    const int per_node = story.servers % 2 == 0 && one_in(4) ? 2 : 1;
    const struct server_terms terms = {
        .stay = true, .numa_mask = 1, .descriptor_limit = one_in(8) ? 1 : 1000};
    struct aftermath *aftermath = &story.aftermath;
    struct thread *threads[MOST_USERS + 3];
    size_t count = 0;

    (void)arg;
    choose_settings(&story.settings, per_node);
    if (story.has_partners)
        choose_partners(&story.settings, per_node);
    *aftermath = (struct aftermath){.settings = &story.settings,
                                    .users = story.users,
                                    .user_count = 1 + pick(MOST_USERS),
                                    .nodes = story.servers / per_node,
                                    .lost_node = -1,
                                    .make_trouble = make_trouble};
    trace("%d servers on %d nodes", story.servers, aftermath->nodes);
    servers_start(&story.settings, &terms, story.servers, per_node);
    for (size_t i = 0; i < aftermath->user_count; i++) {
        story.users[i] = (struct user){.settings = &story.settings,
                                       .number = (int)i,
                                       .nodes = aftermath->nodes - story.storage_nodes,
                                       .home_node = one_in(4) ? pick_node() : -1,
                                       .writes_much = one_in(story.storage_nodes > 0 ? 1
                                                             : story.has_partners    ? 3
                                                                                     : 12),
                                       .kills_ranks = one_in(3)};
        threads[count++] = thread_start(this_process(), user_work, &story.users[i]);
    }
    threads[count++] = thread_start(this_process(), trouble_disks, NULL);
    threads[count++] = thread_start(this_process(), flush_now_and_then, NULL);
    if (!one_in(5))
        threads[count++] = thread_start(this_process(), end_servers, NULL);
    for (size_t i = 0; i < count; i++)
        thread_join(threads[i]);

    for (; !servers_have_ended(); thread_sleep(SECONDS))
        run_tool(&story.settings, pick_node(), stop, &(bool){one_in(3)});
    if (servers_ended_well())
        require_all_whole(aftermath, "the servers have ended well");
    tally(servers_are_dying() ? SERVERS_KILLED : CLEAN_STOPS);
    aftermath_run(aftermath);
}

uint64_t scenario_run(uint64_t seed, int servers, bool traces)
{
    story.servers = servers;
    world_start(seed, servers, traces);
    world_run(direct, NULL);
    return world_digest();
}

uint64_t scenario_run_with_partners(uint64_t seed, int servers, bool traces)
{
    story.has_partners = true;
    return scenario_run(seed, servers, traces);
}
