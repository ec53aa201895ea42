#include "preload/interpose.h"

#include "preload/capture/table.h"

#include "common/direct_calls.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <unistd.h>

#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif

#define LATER_DESCRIPTORS 8 /* For more connections, and for the tiers' logs. */
#define SPARES 2

/* The table lies on whole pages, whatever their size, for MADV_WIPEONFORK. */
_Alignas(65536) struct description *_Atomic table_entries[TABLE_SIZE];

static struct {
    pthread_mutex_t lock;
    pid_t pid;
    atomic_int end;
    atomic_int hidden_count;
    atomic_int spares[SPARES]; /* 0 for none. */
    atomic_bool is_hidden[TABLE_SIZE];
} table;

static _Thread_local bool has_vforked __attribute__((tls_model("initial-exec")));

/* libc has made the streams of the three standard descriptors, so those cannot be captured. The exception is
 * `dd`, which puts its files on two of them and uses no stream. */
bool table_takes(int fd)
{
    if (fd == STDIN_FILENO || fd == STDOUT_FILENO)
        return strcmp(program_invocation_short_name, "dd") == 0;
    return fd > STDERR_FILENO && fd < TABLE_SIZE;
}

int table_end(void)
{
    return atomic_load_explicit(&table.end, memory_order_relaxed);
}

static void extend_to(int fd)
{
    for (int end = table.end; end <= fd && !atomic_compare_exchange_weak(&table.end, &end, fd + 1);)
        continue;
}

void table_start(void)
{
    table.pid = getpid();
    madvise((void *)table_entries, sizeof table_entries, MADV_WIPEONFORK);
}

void table_lock(struct table_lock *lock)
{
    sigset_t all;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &lock->signals);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &lock->cancel_state);
    pthread_mutex_lock(&table.lock);
}

void table_unlock(const struct table_lock *lock)
{
    const int saved = errno;

    pthread_mutex_unlock(&table.lock);
    pthread_setcancelstate(lock->cancel_state, NULL);
    pthread_sigmask(SIG_SETMASK, &lock->signals, NULL);
    errno = saved;
}

struct description *table_replace(int fd, struct description *description)
{
    if (description)
        extend_to(fd);
    return atomic_exchange(&table_entries[fd], description);
}

bool table_is_ours(void)
{
    const bool is_ours = table.pid == getpid();

    has_vforked = !is_ours;
    return is_ours;
}

bool table_is_surely_ours(void)
{
    return !has_vforked || table_is_ours();
}

void table_note_vfork(void)
{
    has_vforked = true;
}

void table_reset(void)
{
    for (int fd = 0; fd < table.end; fd++) {
        if (table_peek(fd))
            table_entries[fd] = NULL;
        if (table.is_hidden[fd])
            table_close_hidden(fd);
    }
    table.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    table.pid = getpid();
    table.end = table.hidden_count = 0;
    for (int i = 0; i < SPARES; i++)
        table.spares[i] = 0;
}

static int descriptor_limit(void)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur < TABLE_SIZE ? (int)limit.rlim_cur : TABLE_SIZE;
}

/* Where the limit allows, hidden descriptors take none of the numbers that `select` can use. */
static int first_hidden(void)
{
    const int first = descriptor_limit() / 4 * 3;

    return first < FD_SETSIZE ? first : FD_SETSIZE;
}

int table_hide(int fd, bool in_place)
{
    const int moved = fd < 0 || in_place ? -1 : NEXT(fcntl)(fd, F_DUPFD_CLOEXEC, first_hidden());

    if (moved >= 0) {
        NEXT(close)(moved < TABLE_SIZE ? fd : moved);
        fd = moved < TABLE_SIZE ? moved : fd;
    }
    if ((unsigned)fd < TABLE_SIZE) {
        extend_to(fd);
        table.is_hidden[fd] = true;
        table.hidden_count++;
    }
    return fd;
}

int table_close_hidden(int fd)
{
    if ((unsigned)fd < TABLE_SIZE && atomic_exchange(&table.is_hidden[fd], false))
        table.hidden_count--;
    return NEXT(close)(fd);
}

bool table_is_hidden(int fd)
{
    return (unsigned)fd < (unsigned)table_end() && table.is_hidden[fd] && table_is_ours();
}

bool table_has_room(void)
{
    return table.hidden_count + LATER_DESCRIPTORS < descriptor_limit() / 4;
}

bool table_has_free_number(void)
{
    const int fd = direct_open(AT_FDCWD, "/", O_PATH, 0);

    if (fd >= 0)
        NEXT(close)(fd);
    return fd != -EMFILE;
}

void table_take_spares(void)
{
    for (int i = 0; i < SPARES; i++) {
        const int fd = table.spares[i] ? -1 : table_hide(direct_open(AT_FDCWD, "/", O_PATH, 0), false);

        if (fd >= 0 && (fd == 0 || !atomic_compare_exchange_strong(&table.spares[i], &(int){0}, fd)))
            table_close_hidden(fd);
    }
}

void table_release_spares(void)
{
    for (int i = 0; i < SPARES; i++) {
        const int fd = atomic_exchange(&table.spares[i], 0);

        if (fd)
            table_close_hidden(fd);
    }
}

void table_bequeath_hidden(void)
{
    table_release_spares();
    for (int fd = 0; fd < table.end; fd++) {
        if (table.is_hidden[fd])
            NEXT(fcntl)(fd, F_SETFD, 0);
    }
}
