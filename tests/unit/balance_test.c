/* A shared-file checkpoint at the paper's size, 8,192 ranks on 512 servers, through the real metadata service
 * and broadcasts on a simulated network. Messages that carry data are not part of it. */
#include "tests/simulation/node.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define SERVERS 512
#define RANKS 8192
#define RANKS_EACH (RANKS / SERVERS)
#define HEADER_BYTES 2144
#define LOOKUP_LIMIT 4096

/* As in VPIC-IO on HDF5: a header, then datasets that each have one block from every rank. */
struct checkpoint {
    struct cluster cluster;
    uint64_t datasets;
    uint64_t block;
    bool cyclic; /* Rank r is on server r % SERVERS, rather than r / RANKS_EACH. */
    uint64_t flushed;
    struct writer {
        struct checkpoint *checkpoint;
        struct writing writing;
        uint64_t rank;
        uint64_t dataset;
    } writers[RANKS];
    struct flusher {
        struct node *node;
        struct broadcast_hop *hop;
        struct range left;
    } flushers[SERVERS];
};

static uint64_t file_size(const struct checkpoint *checkpoint)
{
    return HEADER_BYTES + checkpoint->datasets * RANKS * checkpoint->block;
}

static int server_of(const struct checkpoint *checkpoint, uint64_t rank)
{
    return (int)(checkpoint->cyclic ? rank % SERVERS : rank / RANKS_EACH);
}

static void write_on(void *arg)
{
    struct writer *writer = arg;
    const struct checkpoint *checkpoint = writer->checkpoint;
    for (; writer->dataset < checkpoint->datasets; writer->dataset++) {
        uint64_t block = HEADER_BYTES + (writer->dataset * RANKS + writer->rank) * checkpoint->block;
        uint64_t start = max_u64(block, writer->writing.range.end);
        uint64_t end = min_u64(block + checkpoint->block, round_down(start, LEASE_BYTES) + LEASE_BYTES);
        if (start < end) {
            writer->writing.range = (struct range){start, end};
            writing_start(&writer->writing);
            return;
        }
    }
}

static void committed(void *arg, int status, uint64_t conflict)
{
    (void)conflict;
    struct flusher *flusher = arg;
    assert_int_equal(status, 0);
    node_answer(flusher->node, flusher->hop);
}

static struct flusher *flusher_for(struct node *node, struct broadcast_hop *hop)
{
    struct checkpoint *checkpoint = node->cluster->arg;
    checkpoint->flushers[node->rank] = (struct flusher){.node = node, .hop = hop};
    return &checkpoint->flushers[node->rank];
}

static void commit(struct node *node, struct broadcast_hop *hop)
{
    node_drain(node);
    metadata_commit(node->file, committed, flusher_for(node, hop));
}

static void found(void *arg, int status, struct range window, const struct extent *extents, size_t count)
{
    struct flusher *flusher = arg;
    struct checkpoint *checkpoint = flusher->node->cluster->arg;
    assert_int_equal(status, 0);
    for (size_t i = 0; i < count; i++) {
        uint64_t rank = (extents[i].offset - HEADER_BYTES) / checkpoint->block % RANKS;
        assert_int_equal(stamp_server(extents[i].stamp), server_of(checkpoint, rank));
        checkpoint->flushed += extents[i].length;
    }
    flusher->left.start = window.end;
    if (range_is_empty(flusher->left))
        node_answer(flusher->node, flusher->hop);
    else
        metadata_lookup(flusher->node->file, flusher->left, LOOKUP_LIMIT, found, flusher);
}

static void flush_share(struct node *node, struct broadcast_hop *hop)
{
    struct flusher *flusher = flusher_for(node, hop);
    uint64_t size = file_size(node->cluster->arg);
    flusher->left = (struct range){size * node->rank / SERVERS, size * (node->rank + 1) / SERVERS};
    metadata_lookup(node->file, flusher->left, LOOKUP_LIMIT, found, flusher);
}

static void run_broadcast(struct checkpoint *checkpoint, node_task task)
{
    cluster_broadcast(&checkpoint->cluster, task, NULL);
    network_run(&checkpoint->cluster.network);
}

static void expect_balance(uint64_t datasets, uint64_t block, bool cyclic)
{
    struct checkpoint *checkpoint = calloc(1, sizeof *checkpoint);
    struct cluster *cluster = &checkpoint->cluster;
    cluster_init(cluster, SERVERS, 1, false);
    cluster->arg = checkpoint;
    checkpoint->datasets = datasets;
    checkpoint->block = block;
    checkpoint->cyclic = cyclic;

    run_broadcast(checkpoint, node_answer); /* Open. */
    for (uint64_t rank = 0; rank < RANKS; rank++) {
        struct writer *writer = &checkpoint->writers[rank];
        struct node *node = &cluster->nodes[server_of(checkpoint, rank)];
        *writer = (struct writer){checkpoint, {.node = node, .done = write_on, .arg = writer}, rank, 0};
        write_on(writer);
    }
    network_run(&cluster->network);
    run_broadcast(checkpoint, node_answer); /* Close: the size, and a stamp to flush through. */
    run_broadcast(checkpoint, commit);
    run_broadcast(checkpoint, flush_share);
    run_broadcast(checkpoint, node_answer); /* The file is clean. */
    assert_int_equal(checkpoint->flushed, file_size(checkpoint) - HEADER_BYTES);

    uint64_t most = 0;
    for (int server = 0; server < SERVERS; server++)
        most = max_u64(most, cluster->network.handled[server]);
    double mean = 2.0 * (double)network_message_count(&cluster->network) / SERVERS;
    print_message("messages sent and received by a server: mean %.0f, most %lu, ratio %.2f\n", mean, most,
                  (double)most / mean);
    assert_true((double)most <= 2 * mean);
    cluster_free(cluster);
    free(checkpoint);
}

static void no_server_handles_twice_the_mean_for_a_vpic_checkpoint(void **state)
{
    (void)state;
    expect_balance(8, 32 * MIB, false);
}

static void nor_when_neighbouring_ranks_are_on_different_servers(void **state)
{
    (void)state;
    expect_balance(8, 32 * MIB, true);
}

static void nor_when_each_rank_writes_one_large_block(void **state)
{
    (void)state;
    expect_balance(1, 256 * MIB, false);
}

static void nor_when_blocks_are_small_and_servers_share_ranges(void **state)
{
    (void)state;
    expect_balance(8, MIB, false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_server_handles_twice_the_mean_for_a_vpic_checkpoint),
        cmocka_unit_test(nor_when_neighbouring_ranks_are_on_different_servers),
        cmocka_unit_test(nor_when_each_rank_writes_one_large_block),
        cmocka_unit_test(nor_when_blocks_are_small_and_servers_share_ranges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
