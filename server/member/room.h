/* Has files flushed to make room in the cache, and knows whether that is worth a writer's wait.
 * server/space/ decides when room is needed. No call waits.
 *
 * Only a file in mode async or sync is asked for. One whose flush has failed, stalled or freed nothing is
 * left out until a flush of it succeeds, which its home sees to. */
#pragma once

#include "server/runtime/server.h"

struct room;

/* `on_answer` is called when a flush that was asked for has ended. */
struct room *room_create(struct server *server, void (*on_answer)(void *arg), void *arg);

/* Asks for the open files in a tier, if it has `least` dirty bytes and the disk has no closed ones to do. */
void room_ask_ahead(struct room *room, enum tier tier, uint64_t least);

/* One writer's wait for one chunk. */
struct room_wait {
    enum tier first_tier;
    uint64_t lane; /* Of the file that it writes. */
    uint64_t flushed_bytes;
    double moved_at; /* When those last rose, or else when the wait began. */
};

struct room_wait room_wait_begin(const struct server *server, uint64_t file, enum tier first_tier);

/* Asks for the flushes that would free a chunk for the writer, a few at a time, and returns whether to wait
 * for them. It counts on a file system other than the writer's own only while the flush moves bytes, so the
 * caller asks again several times a second. */
bool room_is_coming(struct room *room, struct room_wait *wait);
