/* The state of the metadata service. Private to it.
 *
 * metadata.c keeps the files and routes messages; lease.c is a writer's side of the protocol, lookup.c a
 * reader's, and shard.c the side of the server that serialises the requests for a range. */
#pragma once

#include "common/error.h"
#include "metadata/extent_pager.h"
#include "metadata/metadata.h"
#include "metadata/protocol.h"

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

struct metadata {
    struct metadata_host host;
    struct extent_pager *pager;
    struct metadata_file *files;
    uint64_t last_lookup;
};

struct metadata_file {
    UT_hash_handle hh;
    struct metadata *metadata;
    uint64_t id;

    /* `size` and `through` both rise along this list. It is kept for extents that were on their way during a
     * truncation. */
    struct truncation *truncations;
    size_t truncation_count;

    /* These two serve this server as a shard of the file. */
    struct extent_map *shard;
    struct shard_range *ranges;

    /* The rest serves it as a user of the file. `own` is NULL until the file is opened here. */
    struct extent_map *own;
    void *owner;
    uint16_t *shards;
    size_t shard_count;
    bool solo;
    uint64_t newest; /* The highest stamp added. */
    uint64_t merge_above;
    bool is_merging_paused;

    struct lease *leases;
    struct lease *recent_lease;
    struct lease *due;     /* Those that the next commit publishes. */
    size_t unacknowledged; /* Publications that the shards have not answered yet. */
    uint64_t conflict;
    int batch_status;
    struct committer *batch;
    struct committer *next_batch;

    struct lookup *lookups;
    bool answered; /* A lookup was answered since the host was last told to invalidate. */
};

/* Ranges go round robin to the shards, and each cycle starts one shard later. Ranges that two servers both
 * write come at regular steps, often a power of two, and would otherwise all fall to a few shards. */
static inline int shard_of(const struct metadata_file *file, uint64_t index)
{
    return file->shards[(index + index / file->shard_count) % file->shard_count];
}

static inline struct truncation last_truncation(const struct metadata_file *file)
{
    return file->truncation_count ? file->truncations[file->truncation_count - 1] : (struct truncation){0};
}

/* metadata.c */

/* `header` is followed in memory by its extents, if it has any. */
void service_send(struct metadata *metadata, int to, const struct metadata_header *header);

/* How many of the first bytes of `extent` no truncation has removed. */
uint64_t surviving_length(const struct metadata_file *file, const struct extent *extent);

/* lease.c */

/* Notes an extent within one range as not yet published. */
int lease_note(struct metadata_file *file, const struct extent *extent);

/* Takes the lease on a range that a solo file has extents in. */
int lease_adopt(struct metadata_file *file, uint64_t index);

/* Whether this server holds the lease, and no other has ever published in the range. */
bool lease_is_sole(struct metadata_file *file, uint64_t index);

int lease_on_published(struct metadata_file *file, const struct metadata_header *header);
int lease_on_revoke(struct metadata_file *file, const struct metadata_header *header);
void leases_free(struct metadata_file *file);

/* lookup.c */

void lookups_invalidate(struct metadata_file *file);
int lookup_on_found(struct metadata_file *file, const struct metadata_header *header, const void *extents);
void lookups_free(struct metadata_file *file);

/* shard.c */

/* Records that this server holds a range that nobody has published in. */
int shard_adopt(struct metadata_file *file, uint64_t index);

/* Answers a PUBLISH or LOOKUP with an error. */
void shard_refuse(struct metadata *metadata, int to, const struct metadata_header *request, int error);

int shard_on_request(struct metadata_file *file, int from, const struct metadata_header *header,
                     const void *extents);
int shard_on_forgotten(struct metadata_file *file, const struct metadata_header *header);

/* With `refuse`, requests that still wait are told that the file is gone. */
void shard_free(struct metadata_file *file, bool refuse);
