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

/* Asks for flushes of the open files in a tier, if the tier has at least `least` dirty bytes. A file is left
 * out while closed files wait to be flushed to its file system. */
void room_ask_ahead(struct room *room, enum tier tier, uint64_t least);

/* One writer's wait for one chunk. */
struct room_wait {
    enum tier first_tier;
    uint64_t lane; /* The lane of the file that the writer writes. */
    uint64_t flushed_bytes;
    double moved_at; /* When `flushed_bytes` last rose, or else when the wait began. */
};

struct room_wait room_wait_begin(const struct server *server, uint64_t file, enum tier first_tier);

/* Asks for the flushes that would free a chunk for the writer, a few at a time, and returns whether to wait
 * for them. It counts on a file system other than the writer's own only while the flush moves bytes, so the
 * caller asks again several times a second. */
bool room_is_coming(struct room *room, struct room_wait *wait);
