/* What the lease protocol costs, and cases that the random simulation is too small for. */
#include "metadata/protocol.h"
#include "tests/simulation/node.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static int set_up(void **state)
{
    cluster_init(*state = malloc(sizeof(struct cluster)), 3, 1, false);
    return 0;
}

static int tear_down(void **state)
{
    cluster_free(*state);
    free(*state);
    return 0;
}

/* Runs until all is quiet, and returns the messages that were sent since the last call. */
static uint64_t finish(struct cluster *cluster)
{
    network_run(&cluster->network);
    uint64_t count = network_message_count(&cluster->network);
    for (int server = 0; server < cluster->size; server++)
        cluster->network.handled[server] = 0;
    return count;
}

static void count_call(void *arg)
{
    ++*(int *)arg;
}

static uint64_t write_cost(struct cluster *cluster, int node, uint64_t offset)
{
    int returned = 0;
    struct writing writing = {
        .node = &cluster->nodes[node], .range = {offset, offset + 10}, .done = count_call, .arg = &returned};
    writing_start(&writing);
    uint64_t messages = finish(cluster);
    assert_int_equal(returned, 1);
    return messages;
}

/* As in the `sync` and `close` modes. */
static void write_without_commit(struct node *node, uint64_t start, uint64_t end)
{
    struct extent record = node_reserve(node, (struct range){start, end});
    assert_int_equal(metadata_add(node->file, &record), 0);
}

static void expect_success(void *arg, int status, uint64_t conflict)
{
    (void)arg;
    (void)conflict;
    assert_int_equal(status, 0);
}

static void sync_all(struct cluster *cluster)
{
    for (int node = 0; node < cluster->size; node++)
        metadata_commit(cluster->nodes[node].file, expect_success, NULL);
    finish(cluster);
    cluster_broadcast(cluster, node_answer, NULL);
    finish(cluster);
    for (int node = 0; node < cluster->size; node++)
        cluster->nodes[node].clock = cluster->highest_clock;
}

struct survey {
    struct metadata_file *file;
    struct range left;
    uint64_t bytes[3]; /* By the server that has them. */
};

static void tally(void *arg, int status, struct range window, const struct extent *extents, size_t count)
{
    struct survey *survey = arg;
    assert_int_equal(status, 0);
    for (size_t i = 0; i < count; i++)
        survey->bytes[stamp_server(extents[i].stamp)] += extents[i].length;
    survey->left.start = window.end;
    if (!range_is_empty(survey->left))
        metadata_lookup(survey->file, survey->left, SIZE_MAX, tally, survey);
}

static struct survey survey_from(struct cluster *cluster, int node, uint64_t end)
{
    struct survey survey = {cluster->nodes[node].file, {0, end}, {0}};
    metadata_lookup(survey.file, survey.left, SIZE_MAX, tally, &survey);
    network_run(&cluster->network);
    return survey;
}

static void only_the_first_write_in_an_unshared_range_sends_messages(void **state)
{
    assert_int_equal(write_cost(*state, 1, 0), 2);
    for (uint64_t i = 1; i < 100; i++)
        assert_int_equal(write_cost(*state, 1, i * 10), 0);
    assert_int_equal(survey_from(*state, 1, 1000).bytes[1], 1000);
    assert_int_equal(finish(*state), 0);
}

static void a_write_in_a_shared_range_costs_one_round_trip(void **state)
{
    write_cost(*state, 1, 0);
    write_cost(*state, 2, 10);
    for (int i = 0; i < 100; i++)
        assert_int_equal(write_cost(*state, 1 + i % 2, 20 + i * 10), 2);
}

static void a_node_left_alone_in_a_range_gets_the_lease_back(void **state)
{
    write_cost(*state, 1, 0);
    for (uint64_t i = 0; i < 8; i++)
        assert_int_not_equal(write_cost(*state, 2, 10), 0);
    assert_int_equal(write_cost(*state, 2, 10), 0);
}

static void a_solo_file_sends_nothing(void **state)
{
    (void)state;
    struct cluster cluster;
    cluster_init(&cluster, 3, 1, true);
    assert_int_equal(write_cost(&cluster, 0, 0) + write_cost(&cluster, 0, GIB), 0);
    assert_int_equal(survey_from(&cluster, 0, OFFSET_LIMIT).bytes[0], 20);
    assert_int_equal(finish(&cluster), 0);
    cluster_free(&cluster);
}

static void extents_that_fill_many_messages_all_arrive(void **state)
{
    struct cluster *cluster = *state;
    uint64_t count = (uint64_t)10 * MESSAGE_EXTENTS_MAX + 1;
    for (uint64_t i = 0; i < 2 * count; i++)
        write_without_commit(&cluster->nodes[1 + i % 2], i, i + 1);
    sync_all(cluster);
    struct survey survey = survey_from(cluster, 0, LEASE_BYTES);
    assert_int_equal(survey.bytes[1], count);
    assert_int_equal(survey.bytes[2], count);
}

static void an_append_does_not_lift_synced_bytes_over_a_later_write(void **state)
{
    struct cluster *cluster = *state;
    write_cost(cluster, 1, 0);
    write_cost(cluster, 1, 10);
    sync_all(cluster);
    write_without_commit(&cluster->nodes[2], 10, 20);
    write_without_commit(&cluster->nodes[1], 20, 30);
    write_without_commit(&cluster->nodes[1], 30, 40);
    sync_all(cluster);
    assert_int_equal(survey_from(cluster, 0, 40).bytes[2], 10);
}

static void the_last_bytes_of_the_largest_file_can_be_written(void **state)
{
    struct cluster *cluster = *state;
    write_cost(cluster, 1, OFFSET_LIMIT - 10);
    struct survey survey = {cluster->nodes[2].file, {OFFSET_LIMIT - 20, OFFSET_LIMIT}, {0}};
    metadata_lookup(survey.file, survey.left, 1, tally, &survey);
    finish(cluster);
    assert_int_equal(survey.bytes[1], 10);
}

static void malformed_messages_are_refused(void **state)
{
    struct node *node = ((struct cluster *)*state)->nodes;
    const struct {
        struct metadata_header header;
        struct wire_extent extent;
    } messages[] = {
        {.header = {.kind = 99}},
        {.header = {.kind = METADATA_LOOKUP, .limit = 1}},
        {.header = {.kind = METADATA_LOOKUP, .end = 1, .limit = MESSAGE_EXTENTS_MAX + 1}},
        {.header = {.kind = METADATA_PUBLISH, .index = UINT64_MAX}},
        {{.kind = METADATA_PUBLISH, .count = 2}, {0, 1, 1}},
        {{.kind = METADATA_PUBLISH, .count = 1}, {1, LEASE_BYTES, 1}},
        {{.kind = METADATA_PUBLISH, .count = 1}, {0, 1, 0}},
    };
    for (size_t i = 0; i < sizeof messages / sizeof *messages; i++) {
        size_t length = messages[i].header.count ? sizeof messages[i] : sizeof messages[i].header;
        assert_int_equal(metadata_receive(node->metadata, 1, &messages[i], length), -EPROTO);
        assert_int_equal(metadata_receive(node->metadata, 1, &messages[i], i), -EPROTO);
        assert_int_equal(broadcasts_receive(node->broadcasts, 1, &messages[i], length), -EPROTO);
    }
}

static void expect_members(void *arg, int status, const void *reports, size_t count)
{
    const uint16_t **members = arg;
    assert_int_equal(status, 0);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(((const uint64_t *)reports)[i], (*members)[i]);
    *members += count;
}

static void answer_with_rank(struct node *node, struct broadcast_hop *hop)
{
    broadcast_answer(hop, &(uint64_t){node->rank});
}

static void broadcasts_report_in_the_order_of_their_lists(void **state)
{
    (void)state;
    enum { SERVERS = 41 };
    struct cluster cluster;
    cluster_init(&cluster, SERVERS, 1, false);
    uint16_t members[SERVERS];
    const uint16_t *ends[SERVERS];
    node_task task = answer_with_rank;
    for (int i = 0; i < SERVERS; i++)
        members[i] = (uint16_t)(i * 7 % SERVERS);
    for (int i = 0; i < SERVERS; i++) {
        ends[i] = members;
        struct broadcasts *broadcasts = cluster.nodes[i % 3].broadcasts;
        assert_int_equal(
            broadcast_start(broadcasts, members, i + 1, &task, sizeof task, expect_members, &ends[i]), 0);
    }
    finish(&cluster);
    for (int i = 0; i < SERVERS; i++)
        assert_ptr_equal(ends[i], members + i + 1);
    cluster_free(&cluster);
}

#define ON_THREE_NODES(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_THREE_NODES(only_the_first_write_in_an_unshared_range_sends_messages),
        ON_THREE_NODES(a_write_in_a_shared_range_costs_one_round_trip),
        ON_THREE_NODES(a_node_left_alone_in_a_range_gets_the_lease_back),
        cmocka_unit_test(a_solo_file_sends_nothing),
        ON_THREE_NODES(extents_that_fill_many_messages_all_arrive),
        ON_THREE_NODES(an_append_does_not_lift_synced_bytes_over_a_later_write),
        ON_THREE_NODES(the_last_bytes_of_the_largest_file_can_be_written),
        ON_THREE_NODES(malformed_messages_are_refused),
        cmocka_unit_test(broadcasts_report_in_the_order_of_their_lists),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
