/* Ranks on simulated nodes write and read one file at random, while it is flushed, evicted and truncated.
 * A read must give each byte from a write that no other write came wholly after and wholly before the read.
 * UNIVISTOR_TEST_SEEDS sets the number of runs. */
#include "tests/simulation/node.h"
#include "tests/simulation/random.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* The bytes in use lie on both sides of the border between two lease ranges. */
#define BYTES 64
#define BASE (LEASE_BYTES - BYTES / 2)
#define NODES_MAX 5
#define RANKS_EACH 2
#define OPERATIONS 150
#define LOG_BYTES 65536
#define RUNNING UINT64_MAX

/* The value of a byte is the number of the write that made it; 0 is a hole. */
typedef uint16_t value;

struct rank {
    struct world *world;
    struct node *node;
    int operations;
    uint64_t started;
    uint64_t next_byte;

    struct writing writing;
    value value;

    struct range range;
    uint64_t at;
    uint64_t floors[BYTES];
    value result[BYTES];
    network_action after_read;

    /* What lookups have returned, valid in one generation. */
    uint64_t generation;
    bool known[BYTES];
    uint64_t stamps[BYTES];
    uint64_t fences[BYTES]; /* This node's writes above it came after the lookup. */
};

struct world {
    struct cluster cluster;
    uint64_t seed;
    uint64_t moment;
    int busy_ranks;
    struct rank ranks[NODES_MAX][RANKS_EACH];
    struct rank flusher;
    value logs[NODES_MAX][LOG_BYTES];
    value disk[BYTES];
    uint64_t through;
    uint64_t truncated_to;
    uint64_t truncation_started;
    struct hop {
        struct node *node;
        struct broadcast_hop *hop;
    } hops[NODES_MAX];

    /* The model. */
    value writes;
    uint64_t write_ends[NODES_MAX * RANKS_EACH * OPERATIONS + 1];
    struct range write_ranges[NODES_MAX * RANKS_EACH * OPERATIONS + 1];
    uint64_t hole_ends[BYTES];
    uint64_t floors[BYTES]; /* When the last write to begin, of those that have returned, began. */
};

static uint64_t draw(struct world *world, uint64_t bound)
{
    return random_below(&world->cluster.network.random, bound);
}

static int take_piece(void *arg, const struct extent *piece)
{
    *(struct extent *)arg = *piece;
    return 0;
}

static struct extent own_byte(struct node *node, uint64_t byte)
{
    struct extent piece;
    extent_map_walk(metadata_own(node->file), (struct range){BASE + byte, BASE + byte + 1}, take_piece,
                    &piece);
    return piece;
}

static void accept_byte(struct rank *rank, struct node *holder)
{
    struct world *world = rank->world;
    uint64_t byte = rank->at++;
    struct extent piece = holder ? own_byte(holder, byte) : (struct extent){0};
    value found = piece.stamp ? world->logs[holder->rank][piece.address] : world->disk[byte];
    uint64_t end = found ? world->write_ends[found] : world->hole_ends[byte];
    struct range written = found ? world->write_ranges[found] : WHOLE_FILE;
    if (end < rank->floors[byte] || byte < written.start || byte >= written.end)
        fail_msg("seed %lu: node %d read write %u at byte %lu", world->seed, rank->node->rank, found, byte);
    rank->result[byte] = found;
}

static void read_on(void *arg);

static void fetched(void *arg)
{
    struct rank *rank = arg;
    uint64_t stamp = rank->stamps[rank->at];
    do
        accept_byte(rank, &rank->world->cluster.nodes[stamp_server(stamp)]);
    while (rank->at < rank->range.end && rank->known[rank->at] && rank->stamps[rank->at] == stamp &&
           own_byte(rank->node, rank->at).stamp < stamp && rank->generation == rank->node->generation);
    read_on(rank);
}

static void forget_if_stale(struct rank *rank)
{
    if (rank->generation != rank->node->generation)
        memset(rank->known, false, sizeof rank->known);
    rank->generation = rank->node->generation;
}

static void looked_up(void *arg, int status, struct range window, const struct extent *extents, size_t count)
{
    struct rank *rank = arg;
    REQUIRE(status == 0 && window.start == BASE + rank->at && !range_is_empty(window));
    forget_if_stale(rank);
    for (uint64_t byte = rank->at; byte < window.end - BASE; byte++) {
        rank->known[byte] = true;
        rank->stamps[byte] = 0;
        rank->fences[byte] = stamp_through(rank->node->fence);
    }
    for (size_t i = 0; i < count; i++) {
        REQUIRE(extents[i].offset >= window.start && extent_end(&extents[i]) <= window.end);
        window.start = extent_end(&extents[i]);
        for (uint64_t offset = extents[i].offset; offset < extent_end(&extents[i]); offset++)
            rank->stamps[offset - BASE] = extents[i].stamp;
    }
    read_on(rank);
}

static void read_on(void *arg)
{
    struct rank *rank = arg;
    struct node *node = rank->node;
    node_drain(node);
    forget_if_stale(rank);
    while (rank->at < rank->range.end) {
        if (!rank->known[rank->at]) {
            struct range rest = {BASE + rank->at, BASE + BYTES};
            metadata_lookup(node->file, rest, 1 + draw(rank->world, 20), looked_up, rank);
            return;
        }
        uint64_t stamp = rank->stamps[rank->at];
        uint64_t own = own_byte(node, rank->at).stamp;
        if (own > rank->fences[rank->at])
            stamp = own;
        if (stamp && stamp_server(stamp) != node->rank) {
            network_later(&rank->world->cluster.network, 50, fetched, rank);
            return;
        }
        accept_byte(rank, stamp ? node : NULL);
    }
    rank->after_read(rank);
}

static void start_read(struct rank *rank, struct range range, network_action done)
{
    rank->range = range;
    rank->at = range.start;
    rank->after_read = done;
    memcpy(rank->floors, rank->world->floors, sizeof rank->floors);
    read_on(rank);
}

static void next_operation(void *arg);

static void rest(void *arg)
{
    struct rank *rank = arg;
    /* Long pauses leave one node alone for a while, so that it earns leases. */
    uint64_t pause = draw(rank->world, 12) ? 10 : 1000 << rank->world->seed % 6;
    network_later(&rank->world->cluster.network, pause, next_operation, rank);
}

static void copy(void *arg, const struct extent *record)
{
    struct rank *rank = arg;
    REQUIRE(record->address + record->length <= LOG_BYTES);
    for (uint64_t i = 0; i < record->length; i++)
        rank->world->logs[rank->node->rank][record->address + i] = rank->value;
}

static void raise_floors(struct world *world, struct range range, uint64_t started)
{
    for (uint64_t byte = range.start; byte < range.end; byte++)
        world->floors[byte] = max_u64(world->floors[byte], started);
}

static void written(void *arg)
{
    struct rank *rank = arg;
    rank->world->write_ends[rank->value] = ++rank->world->moment;
    raise_floors(rank->world, rank->range, rank->started);
    rest(rank);
}

static void start_write(struct rank *rank, struct range range)
{
    struct world *world = rank->world;
    if (range.start < BYTES / 2)
        range.end = min_u64(range.end, BYTES / 2);
    rank->range = range;
    rank->next_byte = range.end % BYTES;
    rank->started = ++world->moment;
    rank->value = ++world->writes;
    world->write_ends[rank->value] = RUNNING;
    world->write_ranges[rank->value] = range;
    rank->writing = (struct writing){.node = rank->node,
                                     .range = {BASE + range.start, BASE + range.end},
                                     .copy = copy,
                                     .done = written,
                                     .arg = rank};
    writing_start(&rank->writing);
}

static void next_operation(void *arg)
{
    struct rank *rank = arg;
    struct world *world = rank->world;
    if (rank->operations++ == OPERATIONS) {
        world->busy_ranks--;
        return;
    }
    uint64_t start = draw(world, 2) ? rank->next_byte : draw(world, BYTES);
    struct range range = {start, min_u64(start + 1 + draw(world, 8), BYTES)};
    if (draw(world, 2 + world->seed % 5))
        start_write(rank, range);
    else
        start_read(rank, draw(world, 4) ? range : (struct range){0, BYTES}, rest);
}

/* Flushes and truncations run one at a time, as they do at a file's home server. */

static void next_broadcast(void *arg);

static void pause_broadcasts(void *arg)
{
    struct world *world = arg;
    if (world->busy_ranks)
        network_later(&world->cluster.network, 3000 << world->seed % 6, next_broadcast, world);
}

static void stop_merging(struct node *node, struct broadcast_hop *hop)
{
    node_drain(node);
    metadata_stop_merging(node->file, stamp_through(node->clock));
    node_answer(node, hop);
}

static void answer_after_commit(void *arg, int status, uint64_t conflict)
{
    (void)conflict;
    struct hop *hop = arg;
    REQUIRE(status == 0);
    node_answer(hop->node, hop->hop);
}

static void commit(struct node *node, struct broadcast_hop *hop)
{
    struct world *world = node->cluster->arg;
    world->hops[node->rank] = (struct hop){node, hop};
    node_drain(node);
    metadata_stop_merging(node->file, world->through);
    metadata_commit(node->file, answer_after_commit, &world->hops[node->rank]);
}

static void evict(struct node *node, struct broadcast_hop *hop)
{
    struct world *world = node->cluster->arg;
    if (draw(world, 3)) {
        REQUIRE(extent_map_erase(metadata_own(node->file), WHOLE_FILE, world->through) == 0);
        node->generation++;
    }
    node_answer(node, hop);
}

static void flush_write(void *arg)
{
    struct world *world = ((struct rank *)arg)->world;
    memcpy(world->disk, world->flusher.result, sizeof world->disk);
    cluster_broadcast(&world->cluster, evict, pause_broadcasts);
}

static void flush_read(void *arg)
{
    struct world *world = arg;
    world->flusher = (struct rank){.world = world, .node = &world->cluster.nodes[draw(world, 2)]};
    start_read(&world->flusher, (struct range){0, BYTES}, flush_write);
}

static void flush_commit(void *arg)
{
    struct world *world = arg;
    world->through = stamp_through(world->cluster.highest_clock);
    cluster_broadcast(&world->cluster, commit, flush_read);
}

static void truncate_node(struct node *node, struct broadcast_hop *hop)
{
    struct world *world = node->cluster->arg;
    node_drain(node);
    REQUIRE(metadata_truncate(node->file, BASE + world->truncated_to, world->through) == 0);
    node_answer(node, hop);
}

static void truncated(void *arg)
{
    struct world *world = arg;
    world->moment++;
    for (uint64_t byte = world->truncated_to; byte < BYTES; byte++)
        world->hole_ends[byte] = world->moment;
    raise_floors(world, (struct range){world->truncated_to, BYTES}, world->truncation_started);
    pause_broadcasts(world);
}

static void truncate_all(void *arg)
{
    struct world *world = arg;
    world->through = stamp_through(world->cluster.highest_clock);
    world->truncated_to = draw(world, BYTES);
    for (uint64_t byte = world->truncated_to; byte < BYTES; byte++) {
        world->hole_ends[byte] = RUNNING;
        world->disk[byte] = 0;
    }
    cluster_broadcast(&world->cluster, truncate_node, truncated);
}

static void next_broadcast(void *arg)
{
    struct world *world = arg;
    world->truncation_started = ++world->moment;
    cluster_broadcast(&world->cluster, stop_merging, draw(world, 3) ? flush_commit : truncate_all);
}

static void start_ranks(struct world *world, int node)
{
    for (struct rank *rank = world->ranks[node]; rank < world->ranks[node] + RANKS_EACH; rank++) {
        *rank = (struct rank){.world = world, .node = &world->cluster.nodes[node]};
        world->busy_ranks++;
        rest(rank);
    }
}

static void start_other_nodes(void *arg)
{
    struct world *world = arg;
    if (world->cluster.nodes->solo)
        cluster_end_solo(&world->cluster);
    for (int node = 1; node < world->cluster.size; node++)
        start_ranks(world, node);
    pause_broadcasts(world);
}

static void do_nothing(void *arg)
{
    (void)arg;
}

static void run_world(uint64_t seed, bool solo)
{
    struct world *world = calloc(1, sizeof *world);
    world->seed = seed;
    cluster_init(&world->cluster, 2 + (int)(seed / 30 % (NODES_MAX - 1)), seed, solo);
    world->cluster.arg = world;
    start_ranks(world, 0);
    network_later(&world->cluster.network, 2000, start_other_nodes, world);
    network_run(&world->cluster.network);
    assert_int_equal(world->busy_ranks, 0);

    /* However the races ended, every node must now see the same bytes. */
    for (int node = 0; node < world->cluster.size; node++) {
        start_read(world->ranks[node], (struct range){0, BYTES}, do_nothing);
        network_run(&world->cluster.network);
        if (memcmp(world->ranks[node]->result, world->ranks[0]->result, sizeof world->disk) != 0)
            fail_msg("seed %lu: nodes 0 and %d disagree", seed, node);
    }
    cluster_free(&world->cluster);
    free(world);
}

static void run_seeds(bool solo)
{
    const char *text = getenv("UNIVISTOR_TEST_SEEDS");
    uint64_t seeds = text ? strtoull(text, NULL, 10) : 360;
    for (uint64_t seed = 0; seed < seeds; seed++)
        run_world(seed, solo);
}

static void a_returned_write_is_seen_by_every_later_read(void **state)
{
    (void)state;
    run_seeds(false);
}

static void that_holds_when_a_solo_file_becomes_shared(void **state)
{
    (void)state;
    run_seeds(true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_returned_write_is_seen_by_every_later_read),
        cmocka_unit_test(that_holds_when_a_solo_file_becomes_shared),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
