/* Preloaded into a server, it counts what LevelDB does for the extent index: it appends a 'p' to the file
 * TEST_INDEX_LOG for each page that was put, and a 'g' for each that was got back. */
#include <dlfcn.h>
#include <fcntl.h>
#include <leveldb/c.h>
#include <stdlib.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

static void note(char what)
{
    const char *path = getenv("TEST_INDEX_LOG");
    int fd = path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600) : -1;

    if (fd < 0 || write(fd, &what, 1) != 1)
        abort();
    close(fd);
}

EXPORTED void leveldb_put(leveldb_t *db, const leveldb_writeoptions_t *options, const char *key,
                          size_t keylen, const char *val, size_t vallen, char **errptr)
{
    __typeof__(leveldb_put) *next = dlsym(RTLD_NEXT, "leveldb_put");

    next(db, options, key, keylen, val, vallen, errptr);
    if (!*errptr)
        note('p');
}

EXPORTED char *leveldb_get(leveldb_t *db, const leveldb_readoptions_t *options, const char *key,
                           size_t keylen, size_t *vallen, char **errptr)
{
    __typeof__(leveldb_get) *next = dlsym(RTLD_NEXT, "leveldb_get");
    char *page = next(db, options, key, keylen, vallen, errptr);

    if (page)
        note('g');
    return page;
}
