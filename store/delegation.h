/* A delegation lets a process read a file without telling the server, since a round trip would cost more than
 * the read. The server offers delegations in a table in the control segment, for small files that nobody is
 * changing and that lie in one piece in DRAM. It may recall one at any time, also to give its place to
 * another file. Only the server offers and recalls. */
#pragma once

#include "common/file_key.h"

#include <stdatomic.h>

#define DELEGATION_PLACES 65536
/* As `mtime_ns`, this says that the file is marked and the cache has every byte of it. */
#define IS_BEHIND INT64_MIN

struct delegated_file {
    uint64_t id;
    struct file_key key;
    uint64_t size;
    int64_t mtime_ns; /* Of the file on disk, which has that size too; or IS_BEHIND. */
    uint64_t address;
};

struct delegation_table {
    struct delegation_place {
        _Alignas(64) _Atomic uint64_t version; /* Odd while it has a file. */
        struct delegated_file file;
    } places[DELEGATION_PLACES];
};

/* A process's copy of an offer. */
struct delegation {
    struct delegation_place *place;
    uint64_t version;
    struct delegated_file file;
};

/* The id of the file that occupies the place that `key` hashes to; 0 if that is free. */
uint64_t delegation_occupant(struct delegation_table *table, const struct file_key *key);
/* The file's place must be free. */
void delegation_offer(struct delegation_table *table, const struct delegated_file *file);
/* Must be called before the file changes, and before its bytes are freed. */
void delegation_recall(struct delegation_table *table, const struct file_key *key);

/* Returns false unless the file is on offer, and the disk has nothing that the offer lacks. The caller checks
 * the mark. */
bool delegation_find(struct delegation_table *table, const struct file_key *key,
                     const struct disk_state *disk, struct delegation *delegation);

/* Whether the delegation has not been recalled. If so, all that was copied under it up to now is right. */
bool delegation_holds(const struct delegation *delegation);
