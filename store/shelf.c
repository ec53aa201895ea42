#include "store/shelf.h"

#include "store/fence.h"

/* The golden ratio spreads a run of inode numbers evenly, so files that were made together do not collide. */
static struct shelf_place *place_of(struct shelf *shelf, const struct file_key *key)
{
    return &shelf->places[key->inode * 0x9e3779b97f4a7c15U / (UINT64_MAX / SHELF_PLACES + 1)];
}

uint64_t shelf_occupant(struct shelf *shelf, const struct file_key *key)
{
    const struct shelf_place *place = place_of(shelf, key);

    return atomic_load(&place->version) % 2 == 1 ? place->file.id : 0;
}

void shelf_put(struct shelf *shelf, const struct shelved_file *file)
{
    struct shelf_place *place = place_of(shelf, &file->key);

    place->file = *file;
    atomic_fetch_add(&place->version, 1);
}

void shelf_remove(struct shelf *shelf, const struct file_key *key)
{
    atomic_fetch_add(&place_of(shelf, key)->version, 1);
}

bool shelf_find(struct shelf *shelf, const struct file_key *key, const struct disk_state *disk,
                struct shelf_loan *loan)
{
    loan->place = place_of(shelf, key);
    loan->version = atomic_load(&loan->place->version);
    loan->file = loan->place->file;
    return loan->version % 2 == 1 && shelf_loan_holds(loan) && file_key_equal(&loan->file.key, key) &&
           loan->file.size == disk->size && loan->file.mtime_ns == disk->mtime_ns;
}

bool shelf_loan_holds(const struct shelf_loan *loan)
{
    fence_after_reading();
    return atomic_load(&loan->place->version) == loan->version;
}
