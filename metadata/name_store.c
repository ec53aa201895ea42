#include "metadata/name_store.h"

#include "common/hash.h"
#include "common/log.h"
#include "common/range.h"

#include <leveldb/c.h>
#include <stdlib.h>

#define WRITE_BUFFER_BYTES (4 * MIB)
#define OPEN_FILES_MAX 128
#define FILTER_BITS 10 /* Most lookups are of names that are about to be made. */

struct name_store {
    leveldb_t *database;
    leveldb_options_t *options;
    leveldb_filterpolicy_t *filter;
    leveldb_readoptions_t *reading;
    leveldb_writeoptions_t *writing;
};

size_t name_size(const struct name *name)
{
    return sizeof name->folder + strlen(name->text);
}

/* Names often differ only in their last digits, which FNV alone leaves in the low bits. */
int name_shard(const struct name *name, int servers)
{
    const uint64_t hash = hash_bytes(HASH_START, name, name_size(name));

    return (int)(((hash ^ hash >> 32) * 0x9e3779b97f4a7c15U >> 32) * (uint64_t)servers >> 32);
}

/* Frees the error message that a LevelDB call left, and returns an explained -EIO if there was one. */
static int outcome(char *message)
{
    if (!message)
        return 0;
    explain(-EIO, "cannot keep the names of a deferred folder: %s", message);
    leveldb_free(message);
    return -EIO;
}

int name_store_open(const char *path, struct name_store **result)
{
    struct name_store *store = calloc(1, sizeof *store);
    char *message = NULL;

    if (!store)
        return -ENOMEM;
    store->options = leveldb_options_create();
    store->filter = leveldb_filterpolicy_create_bloom(FILTER_BITS);
    store->reading = leveldb_readoptions_create();
    store->writing = leveldb_writeoptions_create();
    leveldb_options_set_create_if_missing(store->options, 1);
    leveldb_options_set_compression(store->options, leveldb_no_compression);
    leveldb_options_set_write_buffer_size(store->options, WRITE_BUFFER_BYTES);
    leveldb_options_set_max_open_files(store->options, OPEN_FILES_MAX);
    leveldb_options_set_filter_policy(store->options, store->filter);
    store->database = leveldb_open(store->options, path, &message);
    if (message)
        name_store_close(store);
    else
        *result = store;
    return outcome(message);
}

void name_store_close(struct name_store *store)
{
    if (!store)
        return;
    if (store->database)
        leveldb_close(store->database);
    leveldb_options_destroy(store->options);
    leveldb_filterpolicy_destroy(store->filter);
    leveldb_readoptions_destroy(store->reading);
    leveldb_writeoptions_destroy(store->writing);
    free(store);
}

int name_store_get(struct name_store *store, const struct name *name, struct name_value *value)
{
    char *message = NULL;
    size_t length = 0;
    char *found =
        leveldb_get(store->database, store->reading, (const char *)name, name_size(name), &length, &message);

    if (!found)
        return message ? outcome(message) : -ENOENT;
    memcpy(value, found, min_u64(length, sizeof *value));
    leveldb_free(found);
    return 0;
}

int name_store_put(struct name_store *store, const struct name *name, const struct name_value *value)
{
    char *message = NULL;

    if (value)
        leveldb_put(store->database, store->writing, (const char *)name, name_size(name), (const char *)value,
                    sizeof *value, &message);
    else
        leveldb_delete(store->database, store->writing, (const char *)name, name_size(name), &message);
    return outcome(message);
}

int name_store_list(struct name_store *store, uint64_t folder,
                    void (*visit)(void *arg, const struct name *name, struct name_value value), void *arg)
{
    leveldb_iterator_t *at = leveldb_create_iterator(store->database, store->reading);
    char *message = NULL;

    for (leveldb_iter_seek(at, (const char *)&folder, sizeof folder); leveldb_iter_valid(at);
         leveldb_iter_next(at)) {
        struct name name;
        struct name_value value;
        size_t length;
        const char *bytes = leveldb_iter_key(at, &length);

        *(char *)mempcpy(&name, bytes, min_u64(length, sizeof name - 1)) = '\0';
        if (name.folder != folder)
            break;
        bytes = leveldb_iter_value(at, &length);
        memcpy(&value, bytes, min_u64(length, sizeof value));
        visit(arg, &name, value);
    }
    leveldb_iter_get_error(at, &message);
    leveldb_iter_destroy(at);
    return outcome(message);
}
