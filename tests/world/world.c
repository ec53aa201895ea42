#include "tests/world/world.h"

#include "server/runtime/task.h"
#include "store/record.h"
#include "tests/simulation/random.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <ucontext.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define __sanitizer_start_switch_fiber(save, bottom, size) ((void)(save), (void)(bottom), (void)(size))
#define __sanitizer_finish_switch_fiber(saved, bottom, size) ((void)(saved), (void)(bottom), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(memory, size) ((void)(memory), (void)(size))
#endif

#define STACK_BYTES ((size_t)512 << 10)
#define FIRST_DESCRIPTOR 3
#define WAKE_TIME 10
#define TIME_LIMIT (3600 * SECONDS)

struct thread {
    struct process *process;
    void (*body)(void *arg);
    void *arg;
    ucontext_t context;
    char *stack; /* From when it first runs. */
    bool is_blocked;
    bool is_over;
    struct thread *joiner;
    struct thread *prev, *next;
};

struct network network;

static struct {
    bool traces;
    uint64_t digest;
    ucontext_t context;
    const void *stack;
    size_t stack_size;
    struct thread *current;
    struct thread *threads; /* Those that have not ended. */
    struct process **processes;
    size_t process_count;
    char **stacks;
    size_t stack_count;
} world;

void world_start(uint64_t seed, int servers, bool traces)
{
    network_init(&network, servers, seed);
    network.now = 100 * SECONDS;
    world.traces = traces;
}

uint64_t world_digest(void)
{
    return world.digest;
}

uint64_t pick(uint64_t bound)
{
    return random_below(&network.random, bound);
}

bool one_in(uint64_t odds)
{
    return pick(odds) == 0;
}

void trace(const char *format, ...)
{
    const struct process *process = this_process();
    char text[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    world.digest =
        checksum((uint64_t[]){world.digest, network.now, checksum(text, strlen(text))}, 3 * sizeof(uint64_t));
    if (world.traces)
        printf("%11.6f %s %d on n%d: %s\n", (double)network.now / SECONDS, process ? process->name : "world",
               process ? process->pid : 0, process ? process->node : -1, text);
}

void fail(const char *format, ...)
{
    va_list arguments;

    printf("# at %.6f s: ", (double)network.now / SECONDS);
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\n");
    fflush(stdout);
    _exit(EXIT_FAILURE);
}

struct process *process_make(int node, const char *name)
{
    struct process *process = NEW(struct process);

    *process = (struct process){.pid = (int)world.process_count + 1, .node = node, .name = name};
    APPEND(world.processes, world.process_count, process);
    return process;
}

struct thread *this_thread(void)
{
    return world.current;
}

struct process *this_process(void)
{
    return world.current ? world.current->process : NULL;
}

bool is_on_event_thread(void)
{
    return world.current == world.current->process->event_thread;
}

static void switch_to_world(bool comes_back)
{
    void *sanitizer = NULL;

    __sanitizer_start_switch_fiber(comes_back ? &sanitizer : NULL, world.stack, world.stack_size);
    swapcontext(&world.current->context, &world.context);
    __sanitizer_finish_switch_fiber(sanitizer, NULL, NULL);
}

static void end_thread(struct thread *thread)
{
    DL_DELETE(world.threads, thread);
    if (thread->stack)
        APPEND(world.stacks, world.stack_count, thread->stack);
    thread_wake(thread->joiner);
}

static void thread_main(void)
{
    struct thread *thread = world.current;

    __sanitizer_finish_switch_fiber(NULL, &world.stack, &world.stack_size);
    thread->body(thread->arg);
    thread->is_over = true;
    end_thread(thread);
    switch_to_world(false);
}

static void give_stack(struct thread *thread)
{
    thread->stack = world.stack_count > 0
                        ? world.stacks[--world.stack_count]
                        : mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ASAN_UNPOISON_MEMORY_REGION(thread->stack, STACK_BYTES);
    getcontext(&thread->context);
    thread->context.uc_stack = (stack_t){.ss_sp = thread->stack, .ss_size = STACK_BYTES};
    makecontext(&thread->context, thread_main, 0);
}

static void resume(void *arg)
{
    struct thread *thread = arg;
    void *sanitizer = NULL;

    if (thread->process->is_dead)
        return;
    if (!thread->stack)
        give_stack(thread);
    world.current = thread;
    __sanitizer_start_switch_fiber(&sanitizer, thread->stack, STACK_BYTES);
    swapcontext(&world.context, &thread->context);
    __sanitizer_finish_switch_fiber(sanitizer, NULL, NULL);
    world.current = NULL;
}

struct thread *thread_start(struct process *process, void (*body)(void *arg), void *arg)
{
    struct thread *thread = NEW(struct thread);

    *thread = (struct thread){.process = process, .body = body, .arg = arg};
    if (!process->is_dead)
        DL_APPEND(world.threads, thread);
    network_later(&network, WAKE_TIME, resume, thread);
    return thread;
}

void thread_sleep(uint64_t time)
{
    network_at(&network, network.now + time, resume, world.current);
    switch_to_world(true);
}

void thread_block(void)
{
    world.current->is_blocked = true;
    switch_to_world(true);
}

void thread_wake(struct thread *thread)
{
    if (!thread || !thread->is_blocked)
        return;
    thread->is_blocked = false;
    network_later(&network, WAKE_TIME, resume, thread);
}

bool thread_join(struct thread *thread)
{
    thread->joiner = world.current;
    while (!thread->is_over && !thread->process->is_dead)
        thread_block();
    return thread->is_over;
}

void process_exit(struct process *process)
{
    if (process->is_dead)
        return;
    process->is_dead = true;
    for (struct thread *thread = world.threads, *next; thread; thread = next) {
        next = thread->next;
        if (thread->process == process)
            end_thread(thread);
    }
    if (process->on_death)
        process->on_death(process);
    for (size_t fd = 0; fd < process->fd_count; fd++)
        description_release(process->fds[fd]);
    if (this_process() != process)
        return;
    /* All servers have one list of ready tasks, which is empty whenever another process runs. */
    tasks_abandon();
    switch_to_world(false);
}

void process_kill(struct process *process)
{
    if (process->is_dead)
        return;
    trace("%s %d is killed", process->name, process->pid);
    process->was_killed = true;
    process_exit(process);
}

int descriptor_add(struct description *description)
{
    struct process *process = this_process();
    size_t fd = 0;

    while (fd < process->fd_count && process->fds[fd])
        fd++;
    if (fd == process->fd_count)
        APPEND(process->fds, process->fd_count, NULL);
    process->fds[fd] = description;
    description->users++;
    return (int)fd + FIRST_DESCRIPTOR;
}

struct description *descriptor_find(int fd)
{
    const struct process *process = this_process();
    const size_t index = (size_t)(fd - FIRST_DESCRIPTOR);

    if (index >= process->fd_count || !process->fds[index])
        fail("%s %d uses descriptor %d, which is not open", process->name, process->pid, fd);
    return process->fds[index];
}

void description_release(struct description *description)
{
    if (description && --description->users == 0)
        description->on_close(description);
}

bool descriptor_is_file(int fd)
{
    const struct process *process = this_process();
    const size_t index = (size_t)(fd - FIRST_DESCRIPTOR);

    return index < process->fd_count && process->fds[index] && !process->fds[index]->is_socket;
}

void descriptor_replace(int fd, struct description *description)
{
    descriptor_close(fd);
    this_process()->fds[fd - FIRST_DESCRIPTOR] = description;
    description->users++;
}

void descriptor_close(int fd)
{
    struct description *description = descriptor_find(fd);

    this_process()->fds[fd - FIRST_DESCRIPTOR] = NULL;
    description_release(description);
}

void node_kill(int node)
{
    for (size_t i = 0; i < world.process_count; i++) {
        if (world.processes[i]->node == node)
            process_kill(world.processes[i]);
    }
}

void process_take_step(void)
{
    struct process *process = this_process();

    if (process->fuse > 0 && --process->fuse == 0)
        process_kill(process);
}

void world_run(void (*director)(void *arg), void *arg)
{
    const struct thread *thread = thread_start(process_make(-1, "director"), director, arg);

    while (!thread->is_over) {
        if (!network_step(&network))
            fail("it hangs: everything waits, and nothing is left to happen");
        if (network.now > TIME_LIMIT)
            fail("it hangs: it has not ended in an hour");
    }
}
