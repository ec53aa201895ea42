/* Tasks: functions that run on the server's one thread and give it up only where they wait. So a request that
 * takes several round trips reads from top to bottom, and between two waits nothing else touches the state.
 * Calls that may wait say so. They must be made from a task. */
#pragma once

#include "common/clock.h"

#include <stdbool.h>
#include <stddef.h>
#include <uv.h>

struct task;

/* These three start out zeroed. */
struct waiters {
    struct task *first;
    struct task *last;
};

struct event {
    bool happened;
    struct waiters waiters;
};

/* A lock that tasks get in the order they asked. */
struct turn {
    bool taken;
    struct waiters waiters;
};

void tasks_init(uv_loop_t *loop);

/* Runs tasks until all wait. */
void tasks_run(void);

/* Tasks begin in the order they were started, and none before this returns. */
void task_start(void (*body)(void *arg), void *arg);

void task_wait(struct waiters *waiters);
void task_wake_all(struct waiters *waiters);
void task_sleep(double seconds);

/* Waits while another thread does `work`, and passes on its result and its explanation. */
int task_offload(int (*work)(void *arg), void *arg);

/* Runs `body` for each index side by side, and waits for all. */
void task_for_each(size_t count, void (*body)(void *arg, size_t index), void *arg);

void event_wait(struct event *event);
void event_set(struct event *event);

void turn_take(struct turn *turn);
void turn_give(struct turn *turn);
