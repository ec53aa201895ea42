/* A client's locks, in a program whose signal handlers may make I/O calls. */
#include "client/state.h"

#include "common/clock.h"
#include "common/error.h"
#include "common/file_time.h"

#include <sys/syscall.h>
#include <unistd.h>

#define LOOKS_AT_LOCK 100
#define STUCK_NANOSECONDS (3LL * NANOSECONDS)

/* glibc notes a mutex's owner just after locking it, and forgets it just before unlocking. */
static bool may_hold(pthread_mutex_t *mutex)
{
    for (int looks = 0; __atomic_load_n(&mutex->__data.__lock, __ATOMIC_RELAXED) != 0; looks++) {
        const int owner = __atomic_load_n(&mutex->__data.__owner, __ATOMIC_RELAXED);

        if (owner != 0)
            return owner == syscall(SYS_gettid);
        if (looks == LOOKS_AT_LOCK)
            return true;
        sleep_seconds(looks * 1e-5);
    }
    return false;
}

bool client_is_interrupted(struct client *client)
{
    return may_hold(&client->write_lock) || may_hold(&client->read_lock) || may_hold(&client->link.lock) ||
           may_hold(&client->attach_lock);
}

int client_take_lock(const struct client_file *file, pthread_mutex_t *lock)
{
    struct client *client = file->client;
    struct lock_watch *watch = lock == &client->read_lock ? &client->read_watch : &client->write_watch;

    if (file->kind != KIND_POSIX)
        return -pthread_mutex_lock(lock);
    while (pthread_mutex_trylock(lock) != 0) {
        const int64_t deadline = file_clock_ns() + (watch->is_stuck ? 0 : STUCK_NANOSECONDS);
        const uint64_t progress = watch->turns + client->ring->head;

        if (pthread_mutex_timedlock(lock, (struct timespec[]){time_from_ns(deadline)}) == 0)
            break;
        if (watch->is_stuck || (client->link.calls == 0 && watch->turns + client->ring->head == progress)) {
            watch->is_stuck = true;
            return -ERR_DEMOTED;
        }
    }
    counter_add(&watch->turns, 1);
    if (atomic_load_explicit(&watch->is_stuck, memory_order_relaxed))
        watch->is_stuck = false;
    return 0;
}
