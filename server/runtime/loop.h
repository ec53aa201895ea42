/* The event thread's timers and descriptors. Callbacks are made from `loop_run`, outside any task.
 *
 * This header, threads.h and peers.h are all that a server knows of libuv, threads and MPI. The simulation in
 * tests/ has a second implementation of each. */
#pragma once

#include <stdbool.h>

struct watch;

enum readiness {
    READY_TO_READ = 1,
    READY_TO_WRITE = 2,
    READY_BROKEN = 4, /* No more calls will come. */
};

/* Makes the callbacks that are due. With `may_sleep` it first waits until one is. */
void loop_run(bool may_sleep);

/* Calls `fire` once. */
void loop_after(double seconds, void (*fire)(void *arg), void *arg);

/* Calls `ready` whenever `fd` can be read; and whenever it can be written, while that is asked for. */
struct watch *loop_watch(int fd, void (*ready)(void *arg, unsigned readiness), void *arg);
void loop_watch_writing(struct watch *watch, bool wanted);

/* Call this before the descriptor is closed. */
void loop_unwatch(struct watch *watch);

void loop_on_signal(int number, void (*fire)(void *arg), void *arg);
