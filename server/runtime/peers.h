/* The network between servers. Order is kept between each pair. No call fails: if one server dies, the
 * launcher ends the others, and if one falls silent, server/api/roll_call.h does. */
#pragma once

#include "server/runtime/packet.h"
#include "server/runtime/server.h"

/* These five are collective, block, and are for the time before a server takes requests. */

/* Fills in the server's rank, count, and place on its node. */
void peers_start(struct server *server);

/* The lowest rank that says yes; the number of servers if none does. */
int peers_first_with(const struct server *server, bool yes);

/* Gives every server the value of server 0. */
uint64_t peers_agree(const struct server *server, uint64_t value);

/* Gives server 0 every server's `length` bytes, by rank. */
void peers_gather(const struct server *server, const void *mine, size_t length, void *all);

/* The same for every server. */
void peers_share(const struct server *server, const void *mine, size_t length, void *all);

/* Takes the packet, and sends it to its `peer`. */
void peers_send(struct server *server, struct packet *packet);

/* Bulk transfers are told apart by their tags. Those from 1 on are for the inboxes' trays. Parcels and the
 * flush then have BULK_TAGS each. */
#define FIRST_PARCEL_TAG 8192
#define FIRST_FLUSH_TAG (FIRST_PARCEL_TAG + BULK_TAGS)
#define BULK_TAGS 4096

/* Returns a tag from `first` on that no transfer under way has. */
static inline int peers_new_tag(struct server *server, int first)
{
    return first + (int)(server->bulk_count++ % BULK_TAGS);
}

/* Bytes outside any packet, straight from and to the caller's memory. `tag` is above 0. Both wait, and the
 * second returns how many came. */
void peers_send_bulk(struct server *server, int to, int tag, const void *bytes, size_t length);
size_t peers_receive_bulk(struct server *server, int from, int tag, void *into, size_t room);

/* Moves packets, and hands those that have arrived to `deliver`. Returns whether to come back at once; if
 * not, `loop_run` will return in time, and sooner if the server `is_in_use`. */
bool peers_poll(struct server *server, bool is_in_use, void (*deliver)(struct server *, struct packet *));

bool peers_have_sent_all(const struct server *server);
