#include "server/member/pages.h"

#include "common/fatal.h"
#include "common/range.h"
#include "metadata/leveldb_store.h"
#include "server/runtime/disk.h"
#include "server/runtime/task.h"

#define MOST_UNWRITTEN (16 * MIB) /* Beyond this, puts are refused, and the index keeps its extents. */
#define RETRY_SECONDS 1.0

/* A put; or with a length of 0, a removal. */
struct change {
    uint64_t key;
    size_t length;
    bool is_latest; /* For its key, and so in the table. */
    struct change *prev, *next;
    UT_hash_handle hh;
    char bytes[];
};

struct pages {
    struct server *server;
    struct page_store front;
    struct page_store database;
    struct change *queue;  /* Oldest first. */
    struct change *latest; /* Among those that are not written yet. */
    uint64_t unwritten;
    bool forbids_waiting;
    bool is_writing;
    bool is_stopped;
    struct waiters written;
};

/* The worker reads the keys, the bytes and the links, none of which change meanwhile. */
struct batch {
    const struct page_store *database;
    const struct change *changes;
};

static int write_batch(void *arg)
{
    const struct batch *batch = arg;
    const struct page_store *database = batch->database;
    int error = 0;

    for (const struct change *change = batch->changes; !error && change; change = change->next) {
        if (change->length > 0)
            error = database->put(database->arg, change->key, change->bytes, change->length);
        else
            database->remove(database->arg, change->key);
    }
    return error;
}

static void free_changes(struct pages *pages, struct change *changes)
{
    for (struct change *change = changes, *next; change; change = next) {
        next = change->next;
        if (change->is_latest) /* NOLINTNEXTLINE(clang-analyzer-*): it cannot follow uthash. */
            HASH_DEL(pages->latest, change);
        pages->unwritten -= sizeof *change + change->length;
        free(change);
    }
}

static void write_behind(void *arg)
{
    struct pages *pages = arg;

    while (pages->queue && !pages->is_stopped) {
        struct change *changes = pages->queue;

        pages->queue = NULL;
        if (disk_run(pages->server, LANE_INDEX, write_batch, &(struct batch){&pages->database, changes}) ==
            0) {
            free_changes(pages, changes);
            continue;
        }
        DL_CONCAT(changes, pages->queue);
        pages->queue = changes;
        task_sleep(RETRY_SECONDS);
    }
    pages->is_writing = false;
    task_wake_all(&pages->written);
}

static void add_change(struct pages *pages, uint64_t key, const void *bytes, size_t length)
{
    struct change *change = must_have(malloc(sizeof *change + length));
    struct change *older;

    *change = (struct change){.key = key, .length = length, .is_latest = true};
    memcpy(change->bytes, bytes, length);
    HASH_REPLACE(hh, pages->latest, key, sizeof key, change, older);
    if (older)
        older->is_latest = false;
    DL_APPEND(pages->queue, change);
    pages->unwritten += sizeof *change + length;
    task_start_once(&pages->is_writing, write_behind, pages);
}

static int put_page(void *arg, uint64_t key, const void *bytes, size_t length)
{
    struct pages *pages = arg;

    if (pages->unwritten > MOST_UNWRITTEN || pages->is_stopped)
        return -ERR_WOULD_WAIT;
    add_change(pages, key, bytes, length);
    return 0;
}

static void remove_page(void *arg, uint64_t key)
{
    add_change(arg, key, "", 0);
}

struct get_job {
    const struct page_store *database;
    uint64_t key;
    void *bytes;
    size_t *length;
};

static int read_page(void *arg)
{
    const struct get_job *job = arg;

    return job->database->get(job->database->arg, job->key, job->bytes, job->length);
}

static int get_page(void *arg, uint64_t key, void *bytes, size_t *length)
{
    struct pages *pages = arg;
    struct change *change;

    HASH_FIND(hh, pages->latest, &key, sizeof key, change);
    if (change) {
        INVARIANT(change->length <= *length);
        memcpy(bytes, change->bytes, *length = change->length);
        return 0;
    }
    if (pages->forbids_waiting)
        return -ERR_WOULD_WAIT;
    return disk_run(pages->server, LANE_INDEX, read_page,
                    &(struct get_job){&pages->database, key, bytes, length});
}

const struct page_store *pages_start(struct server *server, const char *folder)
{
    struct pages *pages = server->pages = NEW(struct pages);

    pages->server = server;
    pages->front = (struct page_store){pages, put_page, get_page, remove_page};
    if (folder)
        must(leveldb_store_create(folder, &pages->database));
    return folder ? &pages->front : NULL;
}

void pages_forbid_waiting(struct server *server, bool forbidden)
{
    server->pages->forbids_waiting = forbidden;
}

void pages_stop(struct server *server)
{
    server->pages->is_stopped = true;
    while (server->pages->is_writing)
        task_wait(&server->pages->written);
}
