/* Stamps order the writes and truncations of an instance: the higher one wins.
 *
 * A stamp is a tick of its server's Lamport clock, above the server's rank. Every message between servers
 * carries the sender's clock, and the receiver raises its own to it. Stamp 0 is older than everything. */
#pragma once

#include <stdint.h>

#define STAMP_SERVER_BITS 14
#define MAX_SERVERS (1 << STAMP_SERVER_BITS)

/* Files are leased and sharded in ranges of this size. No extent crosses the border of two. */
#define LEASE_BYTES ((uint64_t)64 << 20)

static inline uint64_t stamp_make(uint64_t tick, int server)
{
    return tick << STAMP_SERVER_BITS | (uint64_t)server;
}

/* The highest stamp of a tick, on any server. */
static inline uint64_t stamp_through(uint64_t tick)
{
    return stamp_make(tick, MAX_SERVERS - 1);
}

static inline uint64_t stamp_tick(uint64_t stamp)
{
    return stamp >> STAMP_SERVER_BITS;
}

/* The server that holds the bytes written under this stamp. */
static inline int stamp_server(uint64_t stamp)
{
    return (int)(stamp & (MAX_SERVERS - 1));
}

/* The id of a file, a folder or a session has its server's rank above this many bits. */
#define ID_NUMBER_BITS 48
