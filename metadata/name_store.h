/* One server's shard of the names in a deferred folder, in LevelDB. It lies in the run folder, so no call
 * waits for a disk. Recovery does not need it. One thread owns it. */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

/* Its first `name_size` bytes are its key. */
struct name {
    uint64_t folder;
    char text[NAME_MAX + 1];
};

size_t name_size(const struct name *name);

/* The server whose shard has the name. */
int name_shard(const struct name *name, int servers);

/* What a name stands for: a draft, or with an id of 0 something on the disk. */
struct name_value {
    uint64_t id;
    uint64_t place; /* The address of the draft's head; or the type, as `readdir` gives it. */
};

struct name_store;

/* Errors are explained. The files go into the folder `path`, which has to exist. */
int name_store_open(const char *path, struct name_store **store);

/* Leaves its files. Takes NULL. */
void name_store_close(struct name_store *store);

/* -ENOENT if it has no such name. */
int name_store_get(struct name_store *store, const struct name *name, struct name_value *value);

/* With no `value`, erases the name. */
int name_store_put(struct name_store *store, const struct name *name, const struct name_value *value);

/* Visits the names in one folder. */
int name_store_list(struct name_store *store, uint64_t folder,
                    void (*visit)(void *arg, const struct name *name, struct name_value value), void *arg);
