/* One server's part of the metadata service: which server has the newest bytes of each file, kept coherent
 * by leases. It knows nothing of sockets or MPI. One thread owns it. See docs/consistency.md.
 *
 * For each file a server has its own extents, with their addresses, and the extents that all servers have
 * published for the ranges that it shards, without addresses. The ranges of a file go round
 * robin to its `shards`. A file starts out solo if only one server uses it: that server then holds every
 * lease, and no message is ever sent for the file. */
#pragma once

#include "metadata/extent_map.h"
#include "metadata/extent_pager.h"

#include <stdbool.h>

struct metadata;
struct metadata_file;

/* What the service needs from its server. `owner` is what `metadata_file_open` was given. None of these may
 * call back into the service, except that `drain` calls `metadata_add`. */
struct metadata_host {
    int self;
    void *arg;

    /* Copies the bytes and later hands them to `metadata_receive` at server `to`, which may be this one: in
     * order between each pair of servers, and after raising the receiver's clock to the sender's. */
    void (*send)(void *arg, int to, const void *bytes, size_t length);

    /* Fences this node's writers at the present clock, and adds every write with a lower stamp. */
    void (*drain)(void *arg, void *owner);

    /* Writers may, or may no longer, write in the range without a commit. The service calls `drain` before
     * it grants, and after it revokes. */
    void (*write_lease)(void *arg, void *owner, uint64_t range_index, bool held);

    /* What lookups of this file have returned may be out of date, other than by this node's own writes. */
    void (*invalidate)(void *arg, void *owner);

    /* A piece of this server's log is no longer part of the file. */
    void (*release)(void *arg, void *owner, const struct extent *piece);
};

/* At most `memory` bytes of extents stay in memory, and the rest go to `store`. Without one, all stay.
 * While a call is inside the store's `get`, the host may make calls for other files, but none for that one.
 */
struct metadata *metadata_create(const struct metadata_host *host, const struct page_store *store,
                                 size_t memory);
void metadata_destroy(struct metadata *metadata);

/* The id of the file that a message is about. */
uint64_t metadata_message_file(const void *bytes, size_t length);

/* -EPROTO for a malformed message. A shard may hear of a file before its server has opened it. */
int metadata_receive(struct metadata *metadata, int from, const void *bytes, size_t length);

uint64_t metadata_extent_count(const struct metadata *metadata);

/* Starts to use a file here. Every server gives the same `shards`. `solo` needs `shards` to be {self}.
 * An id is never used again once it was dropped. NULL when out of memory. */
struct metadata_file *metadata_file_open(struct metadata *metadata, uint64_t id, const uint16_t *shards,
                                         size_t count, bool solo, void *owner);

/* Makes a solo file an ordinary one, before any other server opens it. The caller has stopped its writers
 * from assuming that they hold every lease, and has drained. */
int metadata_end_solo(struct metadata_file *file);

/* Forgets the file and releases its extents. Every server that opened it does so, with no call pending.
 * A shard that never opens the file keeps its part until `metadata_destroy`. */
void metadata_file_drop(struct metadata_file *file);

/* Adds an extent that this node wrote. Extents are added in stamp order; one write may have many under one
 * stamp. Sends nothing. After an error it can be repeated. */
int metadata_add(struct metadata_file *file, const struct extent *extent);

/* Nothing added from now on is merged with what has a stamp of at most `stamp`. */
void metadata_stop_merging(struct metadata_file *file, uint64_t stamp);

/* While merging is paused, nothing that is added merges at all. */
void metadata_pause_merging(struct metadata_file *file, bool is_paused);

/* `conflict` is at or above the stamp of every truncation, and every extent of another server, that has
 * beaten one of ours at publication. A writer whose stamp is not above it must write once more, under a new
 * stamp. */
typedef void (*metadata_committed)(void *arg, int status, uint64_t conflict);

/* Publishes what was added, except in ranges that this server has leased and no other has ever published in.
 * `done` is called, maybe at once, when every later lookup anywhere will see it. Callers that arrive while a
 * batch is under way share the next one. Stops merging with what was added. An extent may be evicted only
 * after a commit that followed its add. */
void metadata_commit(struct metadata_file *file, metadata_committed done, void *arg);

/* The newest extents in `window`, in order, without the holes. Those of other servers have ADDRESS_NONE.
 * Bytes whose newest extent was ours and has been evicted are a hole: the disk has them. */
typedef void (*metadata_found)(void *arg, int status, struct range window, const struct extent *extents,
                               size_t count);

/* Looks up a window that starts at `range.start` and is not empty. It has at most `limit` extents, and may
 * end before `range.end`. The answer includes every write that was committed, or made under a lease, before
 * the call; it holds until `invalidate`, but for this node's own later writes and evictions. The service
 * drains just before it answers. `found` may be called at once. */
void metadata_lookup(struct metadata_file *file, struct range range, size_t limit, metadata_found found,
                     void *arg);

/* Removes the bytes from `size` on that have a stamp of at most `through`, from this server's own extents
 * and its shard. Every server of the file does so, one truncation at a time, having stopped merging at the
 * clock that it gave towards `through`. */
int metadata_truncate(struct metadata_file *file, uint64_t size, uint64_t through);

/* This server's own extents, for walks, eviction (erase) and compaction (move). Some may have been
 * overwritten from another server. */
struct extent_map *metadata_own(struct metadata_file *file);
