/* Simulated nodes around the real metadata service and broadcasts, all using one file. A node has a clock, a
 * fence, a lease table and a ring of records; its writers take the steps of the real ones, and anything may
 * happen between two steps. A broken rule aborts the process. */
#pragma once

#include "common/stamp.h"
#include "metadata/metadata.h"
#include "server/runtime/broadcast.h"
#include "tests/simulation/network.h"

#define REQUIRE(condition) ((condition) ? (void)0 : requirement_failed(#condition, __FILE__, __LINE__))
_Noreturn void requirement_failed(const char *condition, const char *file, int line);

struct node {
    struct cluster *cluster;
    int rank;
    struct metadata *metadata;
    struct broadcasts *broadcasts;
    struct metadata_file *file;

    uint64_t clock;
    uint64_t fence;
    bool solo;
    uint64_t *leases; /* The indexes of the ranges held. */
    size_t lease_count;
    struct extent *ring;
    size_t ring_count;

    uint64_t generation; /* Rises whenever lookups are out of date. */
    uint64_t log_end;
    uint64_t released;
};

/* What a broadcast has each member do. It ends with `node_answer`. */
typedef void (*node_task)(struct node *node, struct broadcast_hop *hop);

struct cluster {
    struct network network;
    struct node *nodes;
    uint16_t *members;
    int size;
    void *arg;

    uint64_t highest_clock; /* Among the answers of the last broadcast. */
    network_action after_broadcast;
};

/* With `solo`, only node 0 has the file open until `cluster_end_solo`. */
void cluster_init(struct cluster *cluster, int size, uint64_t seed, bool solo);
void cluster_end_solo(struct cluster *cluster);

/* Drops the file, and requires that every byte of every log was released. */
void cluster_free(struct cluster *cluster);

/* Runs a broadcast from node 0, then calls `done` with the cluster's `arg`. One at a time. */
void cluster_broadcast(struct cluster *cluster, node_task task, network_action done);
void node_answer(struct node *node, struct broadcast_hop *hop);

void node_drain(struct node *node);

/* Takes a stamp and room in the log for a write within one lease range. */
struct extent node_reserve(struct node *node, struct range range);
void node_append(struct node *node, const struct extent *record);

/* One write call, within one lease range. `done` is called when it returns. */
struct writing {
    struct node *node;
    struct range range;
    void (*copy)(void *arg, const struct extent *record); /* May be NULL. */
    network_action done;
    void *arg;

    struct extent record;
    bool leased;
    bool beaten;
};

void writing_start(struct writing *writing);
