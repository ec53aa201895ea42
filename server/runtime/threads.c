#include "server/runtime/threads.h"

#include "common/fatal.h"
#include "server/runtime/loop.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#define STACK_BYTES ((size_t)1 << 20)

struct worker {
    sem_t has_work;
    void (*work)(void *arg);
    void (*done)(void *arg);
    void *arg;
    struct worker *next;
};

static struct {
    struct watch *watch;
    int bell; /* Rung by the worker that finds `finished` empty. */
    /* Only the event thread uses this. The last to finish is first: its cache is warm. */
    struct worker *idle;
    struct worker *_Atomic finished;
} workers;

static void *work_for_ever(void *arg)
{
    for (struct worker *worker = arg;;) {
        while (sem_wait(&worker->has_work) != 0)
            continue;
        worker->work(worker->arg);

        struct worker *others = atomic_load(&workers.finished);
        do
            worker->next = others;
        while (!atomic_compare_exchange_weak(&workers.finished, &others, worker));
        if (!others)
            eventfd_write(workers.bell, 1);
    }
    return NULL;
}

static void collect(void *unused, unsigned readiness)
{
    eventfd_t rings;

    (void)unused, (void)readiness;
    eventfd_read(workers.bell, &rings);
    for (struct worker *worker = atomic_exchange(&workers.finished, NULL), *next; worker; worker = next) {
        next = worker->next;
        LL_PREPEND(workers.idle, worker);
        worker->done(worker->arg);
    }
}

static struct worker *hire(void)
{
    struct worker *worker = NEW(struct worker);
    pthread_attr_t attributes;
    pthread_t thread;

    if (!workers.watch) {
        workers.bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        must(workers.bell < 0 ? -errno : 0);
        workers.watch = loop_watch(workers.bell, collect, NULL);
    }
    sem_init(&worker->has_work, 0, 0);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    must(-pthread_create(&thread, &attributes, work_for_ever, worker));
    pthread_attr_destroy(&attributes);
    return worker;
}

void thread_run(void (*work)(void *arg), void (*done)(void *arg), void *arg)
{
    struct worker *worker = workers.idle;

    if (worker)
        workers.idle = worker->next;
    else
        worker = hire();
    worker->work = work;
    worker->done = done;
    worker->arg = arg;
    sem_post(&worker->has_work);
}
