#include "store/delegation.h"

#include "store/fence.h"

/* The golden ratio spreads a run of inode numbers evenly, so files that were made together do not collide. */
static struct delegation_place *place_of(struct delegation_table *table, const struct file_key *key)
{
    return &table->places[key->inode * 0x9e3779b97f4a7c15U / (UINT64_MAX / DELEGATION_PLACES + 1)];
}

uint64_t delegation_occupant(struct delegation_table *table, const struct file_key *key)
{
    const struct delegation_place *place = place_of(table, key);

    return atomic_load(&place->version) % 2 == 1 ? place->file.id : 0;
}

void delegation_offer(struct delegation_table *table, const struct delegated_file *file)
{
    struct delegation_place *place = place_of(table, &file->key);

    place->file = *file;
    atomic_fetch_add(&place->version, 1);
}

void delegation_recall(struct delegation_table *table, const struct file_key *key)
{
    atomic_fetch_add(&place_of(table, key)->version, 1);
}

bool delegation_find(struct delegation_table *table, const struct file_key *key,
                     const struct disk_state *disk, struct delegation *delegation)
{
    delegation->place = place_of(table, key);
    delegation->version = atomic_load(&delegation->place->version);
    delegation->file = delegation->place->file;
    const struct delegated_file *file = &delegation->file;

    return delegation->version % 2 == 1 && delegation_holds(delegation) && file_key_equal(&file->key, key) &&
           (file->mtime_ns == IS_BEHIND ? disk->size <= file->size
                                        : disk->size == file->size && disk->mtime_ns == file->mtime_ns);
}

bool delegation_holds(const struct delegation *delegation)
{
    fence_after_reading();
    return atomic_load(&delegation->place->version) == delegation->version;
}
