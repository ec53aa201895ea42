#include "metadata/leveldb_store.h"

#include "common/log.h"
#include "common/range.h"

#include <endian.h>
#include <errno.h>
#include <leveldb/c.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define WRITE_BUFFER_BYTES (8 * MIB)
#define OPEN_FILES_MAX 128

struct database {
    leveldb_t *handle; /* NULL until the first put. */
    leveldb_options_t *options;
    leveldb_readoptions_t *reading;
    leveldb_writeoptions_t *writing;
    atomic_bool warned;
    char path[];
};

/* Frees the error message that a LevelDB call left, and returns -EIO if there was one. */
static int outcome(struct database *database, char *message)
{
    if (!message)
        return 0;
    if (!atomic_exchange(&database->warned, true))
        log_warning("cannot use the extent index in %s: %s. New extents stay in memory.", database->path,
                    message);
    leveldb_free(message);
    return -EIO;
}

static void remove_files(struct database *database)
{
    char *message = NULL;
    leveldb_destroy_db(database->options, database->path, &message);
    leveldb_free(message);
}

static int open_database(struct database *database)
{
    if (!database->options) {
        database->options = leveldb_options_create();
        database->reading = leveldb_readoptions_create();
        database->writing = leveldb_writeoptions_create();
        leveldb_options_set_create_if_missing(database->options, 1);
        leveldb_options_set_compression(database->options, leveldb_no_compression);
        leveldb_options_set_write_buffer_size(database->options, WRITE_BUFFER_BYTES);
        leveldb_options_set_max_open_files(database->options, OPEN_FILES_MAX);
        /* Each page gets a block of its own, so that a read checks and copies no more than it needs. */
        leveldb_options_set_block_size(database->options, KIB);
        leveldb_readoptions_set_verify_checksums(database->reading, 1);
        leveldb_readoptions_set_fill_cache(database->reading, 0);
    }
    remove_files(database);
    /* LevelDB would make a folder that others can read. If this fails, LevelDB's open reports why. */
    (void)mkdir(database->path, 0700);
    char *message = NULL;
    database->handle = leveldb_open(database->options, database->path, &message);
    return outcome(database, message);
}

/* Keys are big-endian, so that new pages sort last and compaction seldom rewrites old ones. */
static int put_page(void *arg, uint64_t key, const void *bytes, size_t length)
{
    struct database *database = arg;
    if (!database->handle && open_database(database))
        return -EIO;
    char *message = NULL;
    key = htobe64(key);
    leveldb_put(database->handle, database->writing, (char *)&key, sizeof key, bytes, length, &message);
    return outcome(database, message);
}

static int get_page(void *arg, uint64_t key, void *bytes, size_t *length)
{
    struct database *database = arg;
    char *message = NULL;
    size_t room = *length;
    key = htobe64(key);
    char *page = leveldb_get(database->handle, database->reading, (char *)&key, sizeof key, length, &message);
    int error = outcome(database, message) || !page || *length > room ? -EIO : 0;
    if (!error)
        memcpy(bytes, page, *length);
    leveldb_free(page);
    return error;
}

static void remove_page(void *arg, uint64_t key)
{
    struct database *database = arg;
    char *message = NULL;
    key = htobe64(key);
    if (database->handle)
        leveldb_delete(database->handle, database->writing, (char *)&key, sizeof key, &message);
    outcome(database, message);
}

int leveldb_store_create(const char *path, struct page_store *store)
{
    size_t size = strlen(path) + 1;
    struct database *database = calloc(1, sizeof *database + size);
    if (!database)
        return -ENOMEM;
    memcpy(database->path, path, size);
    *store = (struct page_store){database, put_page, get_page, remove_page};
    return 0;
}

void leveldb_store_destroy(struct page_store *store)
{
    struct database *database = store->arg;
    if (database && database->options) {
        if (database->handle)
            leveldb_close(database->handle);
        remove_files(database);
        leveldb_options_destroy(database->options);
        leveldb_readoptions_destroy(database->reading);
        leveldb_writeoptions_destroy(database->writing);
    }
    free(database);
}
