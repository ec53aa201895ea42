/* A broadcast puts one question to a list of servers and collects one report of a fixed size from each. It
 * travels down and up a tree, so that the server that asks handles no more messages than the others.
 * It knows nothing of sockets or MPI. One thread owns it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct broadcasts;
struct broadcast_hop;

struct broadcast_host {
    size_t report_size;
    void *arg;

    /* As in `struct metadata_host`; the bytes go to `broadcasts_receive`. */
    void (*send)(void *arg, int to, const void *bytes, size_t length);

    /* This server is asked. It calls `broadcast_answer` once, now or later. `question` is aligned to 8 bytes
     * and lasts until then. */
    void (*ask)(void *arg, struct broadcast_hop *hop, const void *question, size_t length);
};

struct broadcasts *broadcasts_create(const struct broadcast_host *host);
void broadcasts_destroy(struct broadcasts *broadcasts);

/* -EPROTO for a malformed message. */
int broadcasts_receive(struct broadcasts *broadcasts, int from, const void *bytes, size_t length);

/* `reports` has one for each member, in the order of the list, unless `status` is an error. */
typedef void (*broadcast_done)(void *arg, int status, const void *reports, size_t count);

/* Asks `members`, which need not include this server. Copies its arguments. Neither `ask` nor `done` is
 * called before this returns, and after an error neither ever is. `count` is at least 1.
 * Members hear of two broadcasts from one server in order only if the lists are the same. */
int broadcast_start(struct broadcasts *broadcasts, const uint16_t *members, size_t count,
                    const void *question, size_t length, broadcast_done done, void *arg);

void broadcast_answer(struct broadcast_hop *hop, const void *report);
