#include "tests/simulation/node.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FILE_ID 7
#define STEP_TIME 3
#define SOCKET_TIME 30

void requirement_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: %s does not hold\n", file, line, condition);
    abort();
}

struct message {
    struct node *to;
    int from;
    bool is_broadcast;
    uint64_t clock;
    size_t length;
    char bytes[];
};

static void deliver(void *arg)
{
    struct message *message = arg;
    struct node *node = message->to;
    node->clock = max_u64(node->clock, message->clock);
    if (message->is_broadcast)
        REQUIRE(broadcasts_receive(node->broadcasts, message->from, message->bytes, message->length) == 0);
    else
        REQUIRE(metadata_receive(node->metadata, message->from, message->bytes, message->length) == 0);
    free(message);
}

static void post(struct node *node, int to, bool is_broadcast, const void *bytes, size_t length)
{
    struct message *message = malloc(sizeof *message + length);
    *message = (struct message){&node->cluster->nodes[to], node->rank, is_broadcast, node->clock, length};
    memcpy(message->bytes, bytes, length);
    network_send(&node->cluster->network, node->rank, to, deliver, message);
}

static void send_metadata(void *arg, int to, const void *bytes, size_t length)
{
    post(arg, to, false, bytes, length);
}

static void send_broadcast(void *arg, int to, const void *bytes, size_t length)
{
    post(arg, to, true, bytes, length);
}

void node_drain(struct node *node)
{
    node->fence = node->clock;
    for (size_t i = 0; i < node->ring_count; i++)
        REQUIRE(metadata_add(node->file, &node->ring[i]) == 0);
    node->ring_count = 0;
}

static void drain(void *arg, void *owner)
{
    (void)owner;
    node_drain(arg);
}

static uint64_t *find_lease(struct node *node, uint64_t index)
{
    for (size_t i = 0; i < node->lease_count; i++)
        if (node->leases[i] == index)
            return &node->leases[i];
    return NULL;
}

static void write_lease(void *arg, void *owner, uint64_t index, bool held)
{
    struct node *node = arg;
    uint64_t *lease = find_lease(node, index);
    REQUIRE(owner == node && held == !lease);
    if (lease) {
        *lease = node->leases[--node->lease_count];
    } else {
        node->leases = reallocarray(node->leases, node->lease_count + 1, sizeof index);
        node->leases[node->lease_count++] = index;
    }
}

static void invalidate(void *arg, void *owner)
{
    (void)owner;
    ((struct node *)arg)->generation++;
}

static void release(void *arg, void *owner, const struct extent *piece)
{
    (void)owner;
    ((struct node *)arg)->released += piece->length;
}

static void ask(void *arg, struct broadcast_hop *hop, const void *question, size_t length)
{
    REQUIRE(length == sizeof(node_task));
    (*(const node_task *)question)(arg, hop);
}

static void open_file(struct node *node, size_t shards)
{
    node->file =
        metadata_file_open(node->metadata, FILE_ID, node->cluster->members, shards, node->solo, node);
    REQUIRE(node->file);
}

void cluster_init(struct cluster *cluster, int size, uint64_t seed, bool solo)
{
    *cluster = (struct cluster){.size = size};
    network_init(&cluster->network, size, seed);
    cluster->nodes = calloc(size, sizeof *cluster->nodes);
    cluster->members = calloc(size, sizeof *cluster->members);
    for (int rank = 0; rank < size; rank++)
        cluster->members[rank] = (uint16_t)rank;
    for (int rank = 0; rank < size; rank++) {
        struct node *node = &cluster->nodes[rank];
        struct metadata_host host = {rank, node, send_metadata, drain, write_lease, invalidate, release};
        *node = (struct node){.cluster = cluster, .rank = rank, .solo = solo && rank == 0};
        node->metadata = metadata_create(&host, NULL, 0);
        node->broadcasts =
            broadcasts_create(&(struct broadcast_host){sizeof node->clock, node, send_broadcast, ask});
        if (!solo || rank == 0)
            open_file(node, solo ? 1 : size);
    }
}

void cluster_end_solo(struct cluster *cluster)
{
    struct node *first = cluster->nodes;
    first->solo = false;
    node_drain(first);
    REQUIRE(metadata_end_solo(first->file) == 0);
    for (int rank = 1; rank < cluster->size; rank++)
        open_file(&cluster->nodes[rank], 1);
}

void cluster_free(struct cluster *cluster)
{
    for (struct node *node = cluster->nodes; node < cluster->nodes + cluster->size; node++) {
        node_drain(node);
        if (node->file)
            metadata_file_drop(node->file);
        REQUIRE(node->released == node->log_end && metadata_extent_count(node->metadata) == 0);
        metadata_destroy(node->metadata);
        broadcasts_destroy(node->broadcasts);
        free(node->leases);
        free(node->ring);
    }
    free(cluster->nodes);
    free(cluster->members);
    network_free(&cluster->network);
}

static void broadcast_ended(void *arg, int status, const void *reports, size_t count)
{
    struct cluster *cluster = arg;
    REQUIRE(status == 0 && count == (size_t)cluster->size);
    cluster->highest_clock = 0;
    for (size_t i = 0; i < count; i++)
        cluster->highest_clock = max_u64(cluster->highest_clock, ((const uint64_t *)reports)[i]);
    if (cluster->after_broadcast)
        cluster->after_broadcast(cluster->arg);
}

void cluster_broadcast(struct cluster *cluster, node_task task, network_action done)
{
    cluster->after_broadcast = done;
    REQUIRE(broadcast_start(cluster->nodes->broadcasts, cluster->members, cluster->size, &task, sizeof task,
                            broadcast_ended, cluster) == 0);
}

void node_answer(struct node *node, struct broadcast_hop *hop)
{
    broadcast_answer(hop, &node->clock);
}

struct extent node_reserve(struct node *node, struct range range)
{
    uint64_t length = range.end - range.start;
    node->log_end += length;
    return (struct extent){range.start, length, node->log_end - length,
                           stamp_make(++node->clock, node->rank)};
}

void node_append(struct node *node, const struct extent *record)
{
    node->ring = reallocarray(node->ring, node->ring_count + 1, sizeof *record);
    size_t at = node->ring_count++;
    for (; at && node->ring[at - 1].stamp > record->stamp; at--)
        node->ring[at] = node->ring[at - 1];
    node->ring[at] = *record;
}

static void then(struct writing *writing, uint64_t time, network_action step)
{
    network_later(&writing->node->cluster->network, time, step, writing);
}

static void take_stamp(void *arg);

static void committed(void *arg, int status, uint64_t conflict)
{
    struct writing *writing = arg;
    REQUIRE(status == 0);
    if (writing->beaten || writing->record.stamp > conflict) {
        writing->done(writing->arg);
    } else {
        writing->beaten = true;
        then(writing, SOCKET_TIME, take_stamp);
    }
}

static void commit(void *arg)
{
    struct writing *writing = arg;
    node_drain(writing->node);
    metadata_commit(writing->node->file, committed, writing);
}

static void check_fence(void *arg)
{
    struct writing *writing = arg;
    if (stamp_tick(writing->record.stamp) <= writing->node->fence)
        then(writing, STEP_TIME, take_stamp);
    else if (writing->leased)
        writing->done(writing->arg);
    else
        then(writing, SOCKET_TIME, commit);
}

static void check_lease(void *arg)
{
    struct writing *writing = arg;
    writing->leased = writing->node->solo || find_lease(writing->node, writing->range.start / LEASE_BYTES);
    then(writing, STEP_TIME, check_fence);
}

static void publish_record(void *arg)
{
    struct writing *writing = arg;
    node_append(writing->node, &writing->record);
    then(writing, STEP_TIME, check_lease);
}

static void take_stamp(void *arg)
{
    struct writing *writing = arg;
    writing->record = node_reserve(writing->node, writing->range);
    if (writing->copy)
        writing->copy(writing->arg, &writing->record);
    then(writing, STEP_TIME, publish_record);
}

void writing_start(struct writing *writing)
{
    writing->beaten = false;
    then(writing, STEP_TIME, take_stamp);
}
