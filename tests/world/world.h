/* A simulated cluster in one process: nodes, processes and threads, in simulated time. Real servers, clients
 * and recoveries run in it, with their system calls answered by this folder. One thread runs at a time, until
 * it blocks, and all chance comes from the seed, so a seed replays exactly. docs/testing.md describes it. */
#pragma once

#include "common/fatal.h"
#include "tests/simulation/network.h"

#define MOST_NODES 512
#define MILLISECONDS ((uint64_t)1000)
#define SECONDS (1000 * MILLISECONDS)

/* Stands in for a function of libc or of the product, through the linker's --wrap. */
#define WRAP(type, name, ...)                                                                                \
    type __wrap_##name(__VA_ARGS__);                                                                         \
    type __wrap_##name(__VA_ARGS__)

struct thread;

/* What a descriptor refers to. It is the first field of an open file or of a socket. */
struct description {
    bool is_socket;
    unsigned users;
    void (*on_close)(struct description *description);
};

struct process {
    int pid;
    int node;
    const char *name;
    bool is_dead;
    bool was_killed;
    uint64_t fuse; /* Unless it is 0, the process is killed at its system call of this number from now. */
    struct description **fds;
    size_t fd_count;
    struct thread *event_thread; /* Of a server that takes requests. */
    struct platform *platform;   /* Of a server. */
    void (*on_death)(struct process *process);
};

extern struct network network;

void world_start(uint64_t seed, int servers, bool traces);

/* Runs `director` as the thread of a process on no node, and returns when that ends. A hang is a failure. */
void world_run(void (*director)(void *arg), void *arg);

/* A hash of all that has happened, and when. */
uint64_t world_digest(void);

uint64_t pick(uint64_t bound);
bool one_in(uint64_t odds);

/* Goes into the digest, and with TRACE set to standard output. */
void trace(const char *format, ...) PRINTF_LIKE(1);

/* Ends the simulation. */
_Noreturn void fail(const char *format, ...) PRINTF_LIKE(1);

struct process *process_make(int node, const char *name);
struct process *this_process(void);
bool is_on_event_thread(void);

/* Both close its descriptors, and do not return if it is the caller's. */
void process_kill(struct process *process);
void process_exit(struct process *process);

/* In the calling process. To use one that is not open is a failure. */
int descriptor_add(struct description *description);
struct description *descriptor_find(int fd);
bool descriptor_is_file(int fd);
void descriptor_replace(int fd, struct description *description);
void descriptor_close(int fd);

/* Takes NULL. */
void description_release(struct description *description);

/* Kills all on the node. */
void node_kill(int node);

/* Counts a system call, at which the process's fuse may burn down. */
void process_take_step(void);

struct thread *thread_start(struct process *process, void (*body)(void *arg), void *arg);
struct thread *this_thread(void);
void thread_sleep(uint64_t time);

/* A thread may be woken when nothing has happened, so it blocks in a loop. Waking takes NULL. */
void thread_block(void);
void thread_wake(struct thread *thread);

/* Waits until it has ended, and returns false if that was because its process died. Only one may wait. */
bool thread_join(struct thread *thread);
