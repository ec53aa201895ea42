#include "server/runtime/task.h"

#include "common/fatal.h"
#include "server/runtime/loop.h"

#include <sys/mman.h>
#include <ucontext.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#else
#define __sanitizer_start_switch_fiber(save, bottom, size) ((void)(save), (void)(bottom), (void)(size))
#define __sanitizer_finish_switch_fiber(saved, bottom, size) ((void)(saved), (void)(bottom), (void)(size))
#endif

#define STACK_BYTES ((size_t)512 << 10)
#define GUARD_BYTES ((size_t)64 << 10)

/* A stack, on which one task after another runs. */
struct fiber {
    ucontext_t context;
    char *stack;
    struct fiber *next;
};

struct task {
    void (*body)(void *arg);
    void *arg;
    struct fiber *fiber; /* NULL until the task begins. */
    struct task *next;
};

/* This state is global because only one thread runs tasks, and `makecontext` cannot pass a pointer. */
static struct {
    ucontext_t context;
    const void *stack;
    size_t stack_size;
    struct waiters ready;
    struct task *current;
    struct fiber *idle;
} tasks;

static void push(struct waiters *list, struct task *task)
{
    task->next = NULL;
    *(list->first ? &list->last->next : &list->first) = task;
    list->last = task;
}

static struct task *pop(struct waiters *list)
{
    struct task *task = list->first;

    if (task)
        list->first = task->next;
    return task;
}

static void suspend(struct fiber *fiber)
{
    void *sanitizer = NULL;

    __sanitizer_start_switch_fiber(&sanitizer, tasks.stack, tasks.stack_size);
    swapcontext(&fiber->context, &tasks.context);
    __sanitizer_finish_switch_fiber(sanitizer, &tasks.stack, &tasks.stack_size);
}

static void fiber_main(void)
{
    __sanitizer_finish_switch_fiber(NULL, &tasks.stack, &tasks.stack_size);
    for (;;) {
        struct task *task = tasks.current;
        struct fiber *fiber = task->fiber;

        task->body(task->arg);
        free(task);
        /* A task that has yet to begin takes the stack over, which saves two switches. */
        if (tasks.ready.first && !tasks.ready.first->fiber) {
            tasks.current = pop(&tasks.ready);
            tasks.current->fiber = fiber;
            continue;
        }
        LL_PREPEND(tasks.idle, fiber);
        suspend(fiber);
    }
}

static void fiber_add(void)
{
    struct fiber *fiber = NEW(struct fiber);

    fiber->stack =
        mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (fiber->stack == MAP_FAILED || mprotect(fiber->stack, GUARD_BYTES, PROT_NONE) != 0)
        fatal(-errno);
    LL_PREPEND(tasks.idle, fiber);
    getcontext(&tasks.idle->context);
    tasks.idle->context.uc_stack = (stack_t){.ss_sp = tasks.idle->stack, .ss_size = STACK_BYTES};
    makecontext(&tasks.idle->context, fiber_main, 0);
}

void tasks_abandon(void)
{
    tasks.ready.first = NULL;
}

void tasks_run(void)
{
    while ((tasks.current = pop(&tasks.ready))) {
        void *sanitizer = NULL;

        if (!tasks.current->fiber) {
            if (!tasks.idle)
                fiber_add();
            tasks.current->fiber = tasks.idle;
            tasks.idle = tasks.idle->next;
        }
        __sanitizer_start_switch_fiber(&sanitizer, tasks.current->fiber->stack, STACK_BYTES);
        swapcontext(&tasks.context, &tasks.current->fiber->context);
        __sanitizer_finish_switch_fiber(sanitizer, NULL, NULL);
    }
}

void task_start(void (*body)(void *arg), void *arg)
{
    struct task *task = NEW(struct task);

    *task = (struct task){.body = body, .arg = arg};
    push(&tasks.ready, task);
}

void task_start_once(bool *is_running, void (*body)(void *arg), void *arg)
{
    if (!*is_running)
        task_start(body, arg);
    *is_running = true;
}

void task_wait(struct waiters *waiters)
{
    push(waiters, tasks.current);
    suspend(tasks.current->fiber);
}

void task_wake_all(struct waiters *waiters)
{
    for (struct task *task; (task = pop(waiters));)
        push(&tasks.ready, task);
}

void event_wait(struct event *event)
{
    if (!event->happened)
        task_wait(&event->waiters);
}

void event_set(struct event *event)
{
    event->happened = true;
    task_wake_all(&event->waiters);
}

void mutex_lock(struct mutex *mutex)
{
    if (mutex->is_locked)
        task_wait(&mutex->waiters);
    mutex->is_locked = true;
}

void mutex_unlock(struct mutex *mutex)
{
    struct task *next = pop(&mutex->waiters);

    mutex->is_locked = next != NULL;
    if (next)
        push(&tasks.ready, next);
}

static void wake_sleeper(void *due)
{
    event_set(due);
}

void task_sleep(double seconds)
{
    struct event due = {0};

    loop_after(seconds, wake_sleeper, &due);
    event_wait(&due);
}

struct group {
    void (*body)(void *arg, size_t index);
    void *arg;
    size_t begun;
    size_t left;
    struct event done;
};

static void run_one(void *arg)
{
    struct group *group = arg;

    group->body(group->arg, group->begun++);
    if (--group->left == 0)
        event_set(&group->done);
}

void task_for_each(size_t count, void (*body)(void *arg, size_t index), void *arg)
{
    struct group group = {.body = body, .arg = arg, .left = count};

    if (count == 1)
        body(arg, 0);
    if (count <= 1)
        return;
    for (size_t i = 0; i < count; i++)
        task_start(run_one, &group);
    event_wait(&group.done);
}
