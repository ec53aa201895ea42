/* Tasks: functions that run on the event thread and give it up only where they wait. So a request that takes
 * several round trips reads from top to bottom, and between two waits nothing else touches the state.
 * Calls that may wait say so. They must be made from a task. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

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

/* Tasks get it in the order in which they asked. */
struct mutex {
    bool is_locked;
    struct waiters waiters;
};

/* Runs tasks until all wait. */
void tasks_run(void);

/* Forgets the tasks that are ready. For a simulation that has just killed their server. */
void tasks_abandon(void);

/* Tasks begin in the order they were started, and none before this returns. */
void task_start(void (*body)(void *arg), void *arg);

/* Starts a task unless `*is_running` is set, and sets it. The task must clear it when it ends. */
void task_start_once(bool *is_running, void (*body)(void *arg), void *arg);

void task_wait(struct waiters *waiters);
void task_wake_all(struct waiters *waiters);
void task_sleep(double seconds);

/* Runs `body` for each index side by side, and waits for all. */
void task_for_each(size_t count, void (*body)(void *arg, size_t index), void *arg);

void event_wait(struct event *event);
void event_set(struct event *event);

void mutex_lock(struct mutex *mutex);
void mutex_unlock(struct mutex *mutex);
