/* A shard of names in memory, since LevelDB's own system calls are not simulated. */
#include "metadata/name_store.h"
#include "tests/world/world.h"

#include <errno.h>

struct stored_name {
    struct name name;
    struct name_value value;
    UT_hash_handle hh;
};

struct name_store {
    struct stored_name *names;
};

static struct stored_name *find(const struct name_store *store, const struct name *name)
{
    struct stored_name *stored;

    HASH_FIND(hh, store->names, name, name_size(name), stored);
    return stored;
}

WRAP(int, name_store_open, const char *path, struct name_store **store)
{
    (void)path;
    *store = NEW(struct name_store);
    return 0;
}

/* The names go with the seed's process. */
WRAP(void, name_store_close, struct name_store *store)
{
    free(store);
}

WRAP(int, name_store_get, struct name_store *store, const struct name *name, struct name_value *value)
{
    const struct stored_name *stored = find(store, name);

    if (stored)
        *value = stored->value;
    return stored ? 0 : -ENOENT;
}

WRAP(int, name_store_put, struct name_store *store, const struct name *name, const struct name_value *value)
{
    struct stored_name *stored = find(store, name);

    if (stored)
        HASH_DEL(store->names, stored);
    free(stored);
    if (value) {
        stored = must_copy(&(struct stored_name){.name = *name, .value = *value}, sizeof *stored);
        HASH_ADD(hh, store->names, name, name_size(name), stored);
    }
    return 0;
}

WRAP(int, name_store_list, struct name_store *store, uint64_t folder,
     void (*visit)(void *arg, const struct name *name, struct name_value value), void *arg)
{
    for (const struct stored_name *stored = store->names; stored; stored = stored->hh.next) {
        if (stored->name.folder == folder)
            visit(arg, &stored->name, stored->value);
    }
    return 0;
}
