/* Servers in one process, in simulated time. A message takes a random while, now and then a very long one.
 * As under MPI, order is kept only between each pair of servers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef void (*network_action)(void *arg);

struct network {
    uint64_t random;
    uint64_t now;
    int servers;
    uint64_t *handled; /* For each server, the messages that it has sent and received. */

    uint64_t *link_free; /* For each pair, when its last message arrives. */
    struct happening *events;
    size_t event_count;
    size_t event_capacity;
    uint64_t sequence;
};

void network_init(struct network *network, int servers, uint64_t seed);
void network_free(struct network *network);

/* Calls `action` after a random time of about `scale`. */
void network_later(struct network *network, uint64_t scale, network_action action, void *arg);

/* Calls `action` at that time exactly. */
void network_at(struct network *network, uint64_t time, network_action action, void *arg);

/* Calls `arrive` when a message from `from` would reach `to`. */
void network_send(struct network *network, int from, int to, network_action arrive, void *arg);

/* Lets the next thing happen. False if there is none. */
bool network_step(struct network *network);

/* Returns when nothing is left to happen. */
void network_run(struct network *network);

uint64_t network_message_count(const struct network *network);
