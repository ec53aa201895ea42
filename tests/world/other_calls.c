/* The clock, names, messages to the user, and LevelDB. */
#include "metadata/extent_pager.h"
#include "tests/world/disks.h"
#include "tests/world/tally.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/uio.h>
#include <time.h>

int __real_clock_gettime(clockid_t clock, struct timespec *time);

WRAP(int, clock_gettime, clockid_t clock, struct timespec *time)
{
    if (!this_process())
        return __real_clock_gettime(clock, time);
    *time = (struct timespec){(time_t)(network.now / SECONDS), (long)(network.now % SECONDS * 1000)};
    return 0;
}

WRAP(int, nanosleep, const struct timespec *time, struct timespec *left)
{
    (void)left;
    thread_sleep((uint64_t)time->tv_sec * SECONDS + (uint64_t)time->tv_nsec / 1000);
    return 0;
}

WRAP(int, usleep, useconds_t time)
{
    thread_sleep(time);
    return 0;
}

WRAP(ssize_t, getrandom, void *bytes, size_t length, unsigned flags)
{
    (void)flags;
    for (size_t i = 0; i < length; i++)
        ((char *)bytes)[i] = (char)(1 + pick(255));
    return (ssize_t)length;
}

WRAP(int, gethostname, char *name, size_t room)
{
    snprintf(name, room, "n%d", this_process()->node);
    return 0;
}

WRAP(uint64_t, machine_id, void)
{
    return (uint64_t)this_process()->node + 1;
}

WRAP(pid_t, getpid, void)
{
    return this_process()->pid;
}

static char last_warning[EXPLANATION_MAX];

/* Only `log_warning` calls it. */
/* Only `log_warning` calls it, with its text in the middle. */
WRAP(ssize_t, writev, int fd, const struct iovec *parts, int count)
{
    (void)fd, (void)count;
    snprintf(last_warning, sizeof last_warning, "%.*s", (int)parts[1].iov_len,
             (const char *)parts[1].iov_base);
    trace("univistor: %s", last_warning);
    return (ssize_t)parts[1].iov_len;
}

/* No simulated fault is a reason for a server to give up. */
WRAP(void, quick_exit, int status)
{
    fail("%s %d exits with %d: %s", this_process()->name, this_process()->pid, status, last_warning);
}

struct page {
    uint64_t key;
    void *bytes;
    size_t length;
    UT_hash_handle hh;
};

static int use_database(const char *what)
{
    return disk_call(disk_of(this_process()->node, DISK_SSD), what, "the index");
}

static void remove_page(void *arg, uint64_t key)
{
    struct page **pages = arg;
    struct page *page;

    HASH_FIND(hh, *pages, &key, sizeof key, page);
    if (!page)
        return;
    HASH_DEL(*pages, page);
    free(page->bytes);
    free(page);
}

static int put_page(void *arg, uint64_t key, const void *bytes, size_t length)
{
    struct page **pages = arg;

    if (use_database("put"))
        return -EIO;
    remove_page(pages, key);
    struct page *page = NEW(struct page);
    *page = (struct page){.key = key, .bytes = must_copy(bytes, length), .length = length};
    HASH_ADD(hh, *pages, key, sizeof key, page);
    return 0;
}

/* It stalls but never fails, since a server that cannot read its index exits. */
static int get_page(void *arg, uint64_t key, void *bytes, size_t *length)
{
    struct page **pages = arg;
    struct page *page;

    use_database("get");
    HASH_FIND(hh, *pages, &key, sizeof key, page);
    if (!page)
        fail("the index asks for a page that it never stored");
    memcpy(bytes, page->bytes, *length = page->length);
    tally(PAGES_READ_BACK);
    return 0;
}

WRAP(int, leveldb_store_create, const char *path, struct page_store *store)
{
    (void)path;
    *store = (struct page_store){NEW(struct page *), put_page, get_page, remove_page};
    return 0;
}
