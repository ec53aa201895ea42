/* The shelf, in the control segment, lists small files that nobody is changing and that lie in one piece in
 * DRAM. A process reads those without telling the server, since a round trip would cost it more than all the
 * rest. A file may lose its place to another at any time. Only the server puts and removes. */
#pragma once

#include "common/file_key.h"

#include <stdatomic.h>

#define DELEGATION_PLACES 65536

struct delegated_file {
    uint64_t id;
    struct file_key key;
    uint64_t size; /* These two are the disk's. */
    int64_t mtime_ns;
    uint64_t address;
};

struct delegation_table {
    struct delegation_place {
        _Alignas(64) _Atomic uint64_t version; /* Odd while it has a file. */
        struct delegated_file file;
    } places[DELEGATION_PLACES];
};

/* What a process found on the shelf. */
struct delegation {
    struct delegation_place *place;
    uint64_t version;
    struct delegated_file file;
};

/* The id of the file that has the place of this one; 0 if it is free. */
uint64_t delegation_occupant(struct delegation_table *table, const struct file_key *key);
/* Into a free place. */
void delegation_offer(struct delegation_table *table, const struct delegated_file *file);
/* Comes before the file changes, and before its bytes are freed. */
void delegation_recall(struct delegation_table *table, const struct file_key *key);

/* False unless the file is there, and the disk is as it was then. */
bool delegation_find(struct delegation_table *table, const struct file_key *key,
                     const struct disk_state *disk, struct delegation *delegation);

/* Whether the file is still there. If so, what was copied from it up to now is right. */
bool delegation_holds(const struct delegation *delegation);
