#include "scheduler/scheduler.h"

#include "scheduler/binding.h"
#include "scheduler/core_plan.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

#define NODE_SIZE_LIMIT 65536

struct placed_process {
    int pid;
    uint32_t node_rank;
    struct cpus original;
    struct cpus current; /* The affinity that the scheduler last set. */
    size_t openmp_threads;
    size_t threads_at_arrival; /* The main one, and MPI's own. */
    struct placed_process *next;
};

/* The servers, or a program. Its ranks that have not arrived yet are planned for too. */
struct group {
    uint64_t job;
    uint32_t size;
    bool launcher_bound;
    struct placed_process *members;
    struct group *next;
};

struct scheduler {
    enum scheduler_mode mode;
    const struct process_control *control;
    struct topology machine;
    struct cpus cpuset;
    bool flushing;
    struct group servers; /* The head of the list of groups; programs follow, oldest first. */
};

int scheduler_create(enum scheduler_mode mode, const char *topology, const struct process_control *control,
                     struct scheduler **scheduler)
{
    struct scheduler *made = calloc(1, sizeof *made);
    if (!made)
        return -ENOMEM;
    made->mode = mode;
    made->control = control;
    int error = topology_load(topology, &made->machine);
    if (error) {
        free(made);
        return error;
    }
    for (size_t core = 0; core < made->machine.core_count; core++)
        cpus_add(&made->cpuset, &made->machine.core_cpus[core]);
    *scheduler = made;
    return 0;
}

static void move(const struct scheduler *scheduler, struct placed_process *member, const struct cpus *to)
{
    if (cpus_equal(&member->current, to))
        return;
    struct cpus before;
    struct cpus after;
    const struct process_control *control = scheduler->control;
    /* A program that has changed its own affinity keeps it. */
    if (control->affinity(member->pid, &before) != 0 || !cpus_equal(&before, &member->current))
        return;
    control->move(member->pid, &before, to);
    /* The process's own cpuset may have narrowed the request. */
    if (control->affinity(member->pid, &after) == 0)
        member->current = after;
}

static bool is_planned(const struct scheduler *scheduler, const struct group *group)
{
    return scheduler->mode == SCHEDULER_ON || (scheduler->mode == SCHEDULER_AUTO && !group->launcher_bound);
}

/* What the launchers gave to the job, less what is held by groups that are left alone, if anything remains.
 */
static struct cpus usable_cpus(const struct scheduler *scheduler)
{
    struct cpus given = {0};
    struct cpus held = {0};
    for (const struct group *group = &scheduler->servers; group; group = group->next)
        for (const struct placed_process *member = group->members; member; member = member->next)
            cpus_add(is_planned(scheduler, group) ? &given : &held, &member->original);
    if (!cpus_include(&held, &given))
        cpus_remove(&given, &held);
    return given;
}

static size_t threads_of(const struct scheduler *scheduler, const struct placed_process *member)
{
    size_t now = scheduler->control->thread_count(member->pid);
    size_t seen = now > member->threads_at_arrival ? now - member->threads_at_arrival + 1 : 1;
    return seen > member->openmp_threads ? seen : member->openmp_threads;
}

static void bind_all(const struct scheduler *scheduler, const struct node_plan *placement,
                     const struct placed_process *only)
{
    size_t first = 0;
    for (const struct group *group = &scheduler->servers; group; group = group->next) {
        if (!is_planned(scheduler, group))
            continue;
        for (struct placed_process *member = group->members; member; member = member->next) {
            if (only && member != only)
                continue;
            size_t process = first + member->node_rank;
            size_t threads = threads_of(scheduler, member);
            struct cpus cpus = scheduler->mode == SCHEDULER_ON ? binding_strict(placement, process, threads)
                                                               : binding_gentle(placement, process, threads);
            move(scheduler, member, cpus_count(&cpus) > 0 ? &cpus : &member->original);
        }
        first += group->size;
    }
}

/* With `only`, the plan is known not to have changed, and one process needs its place in it. */
static void replan(const struct scheduler *scheduler, const struct placed_process *only)
{
    struct cpus usable = usable_cpus(scheduler);
    struct topology topology;
    if (cpus_count(&usable) == 0 || topology_restrict(&scheduler->machine, &usable, &topology) != 0)
        return;

    size_t group_count = 1;
    for (const struct group *group = scheduler->servers.next; group; group = group->next)
        group_count++;
    uint32_t *programs = calloc(group_count, sizeof *programs);
    /* The plan for a flush is never used: two ranks on one core slow their program more than a flush beside
     * one rank does. */
    struct core_request request = {
        .core_numa = topology.core_numa,
        .core_count = topology.core_count,
        .servers = is_planned(scheduler, &scheduler->servers) ? scheduler->servers.size : 0,
        .programs = programs,
    };
    for (const struct group *group = scheduler->servers.next; programs && group; group = group->next)
        if (is_planned(scheduler, group))
            programs[request.program_count++] = group->size;

    size_t processes = core_request_processes(&request);
    uint32_t *cores = calloc(processes + 1, sizeof *cores);
    if (programs && cores && core_plan(&request, cores) == 0)
        bind_all(scheduler,
                 &(struct node_plan){&topology, cores, request.servers, processes, scheduler->flushing},
                 only);
    free(cores);
    free(programs);
    topology_free(&topology);
}

static struct group *group_for(struct scheduler *scheduler, const struct scheduled_process *process)
{
    if (process->is_server)
        return &scheduler->servers;
    struct group *group;
    LL_SEARCH_SCALAR(scheduler->servers.next, group, job, process->job);
    if (!group && (group = calloc(1, sizeof *group))) {
        group->job = process->job;
        LL_APPEND(scheduler->servers.next, group);
    }
    return group;
}

static void restore_all(const struct scheduler *scheduler, const struct group *group)
{
    for (struct placed_process *member = group->members; member; member = member->next)
        move(scheduler, member, &member->original);
}

void scheduler_arrive(struct scheduler *scheduler, const struct scheduled_process *process)
{
    /* The pid is 0 for a process in another pid namespace, and the kernel would take that to mean us. */
    if (process->pid <= 0 || process->node_rank >= process->node_size || process->node_size > NODE_SIZE_LIMIT)
        return;
    scheduler_leave(scheduler, process->pid);
    struct cpus original;
    if (scheduler->control->affinity(process->pid, &original) != 0)
        return;
    struct placed_process *member = malloc(sizeof *member);
    struct group *group = member ? group_for(scheduler, process) : NULL;
    if (!group) {
        free(member);
        return;
    }
    *member = (struct placed_process){process->pid, process->node_rank, original, original, 1, 1, NULL};

    struct cpus usable_before = usable_cpus(scheduler);
    bool changed = process->node_size > group->size;
    if (changed)
        group->size = process->node_size;
    if (!group->launcher_bound && !cpus_include(&original, &scheduler->cpuset)) {
        group->launcher_bound = changed = true;
        if (!is_planned(scheduler, group))
            restore_all(scheduler, group);
    }
    if (is_planned(scheduler, group) && !process->is_server) {
        member->openmp_threads = scheduler->control->openmp_threads(member->pid);
        member->threads_at_arrival = scheduler->control->thread_count(member->pid);
    }
    LL_APPEND(group->members, member);
    struct cpus usable = usable_cpus(scheduler);
    replan(scheduler, changed || !cpus_equal(&usable, &usable_before) ? NULL : member);
}

void scheduler_leave(struct scheduler *scheduler, int pid)
{
    for (struct group *group = &scheduler->servers; group; group = group->next) {
        struct placed_process *member;
        LL_SEARCH_SCALAR(group->members, member, pid, pid);
        if (!member)
            continue;
        move(scheduler, member, &member->original);
        LL_DELETE(group->members, member);
        free(member);
        if (!group->members && group != &scheduler->servers) {
            LL_DELETE(scheduler->servers.next, group);
            free(group);
            replan(scheduler, NULL);
        }
        return;
    }
}

void scheduler_set_flushing(struct scheduler *scheduler, bool flushing)
{
    if (scheduler->flushing == flushing)
        return;
    scheduler->flushing = flushing;
    replan(scheduler, NULL);
}

void scheduler_destroy(struct scheduler *scheduler)
{
    if (!scheduler)
        return;
    for (struct group *group = &scheduler->servers, *next; group; group = next) {
        next = group->next;
        restore_all(scheduler, group);
        for (struct placed_process *member = group->members, *after; member; member = after) {
            after = member->next;
            free(member);
        }
        if (group != &scheduler->servers)
            free(group);
    }
    topology_free(&scheduler->machine);
    free(scheduler);
}

/* The notation of taskset and /proc. */
static json_t *cpus_text(const struct cpus *cpus)
{
    char text[CPUS_LIMIT * 5 + 1] = "";
    size_t length = 0;
    for (size_t cpu = 0; cpu < CPUS_LIMIT; cpu++) {
        if (!cpus_has(cpus, cpu))
            continue;
        size_t first = cpu;
        while (cpu + 1 < CPUS_LIMIT && cpus_has(cpus, cpu + 1))
            cpu++;
        length += (size_t)snprintf(text + length, sizeof text - length, "%s%zu", length ? "," : "", first);
        if (cpu > first)
            length += (size_t)snprintf(text + length, sizeof text - length, "-%zu", cpu);
    }
    return json_string(text);
}

static const char *placed_by(const struct scheduler *scheduler, const struct placed_process *member)
{
    if (!cpus_equal(&member->current, &member->original))
        return "scheduler";
    return cpus_include(&member->original, &scheduler->cpuset) ? "nobody" : "launcher";
}

json_t *scheduler_bindings(const struct scheduler *scheduler)
{
    json_t *list = json_array();
    for (const struct group *group = &scheduler->servers; group; group = group->next) {
        char job[17];
        (void)snprintf(job, sizeof job, "%016" PRIx64, group->job);
        bool servers = group == &scheduler->servers;
        for (const struct placed_process *member = group->members; member; member = member->next) {
            struct cpus now;
            if (scheduler->control->affinity(member->pid, &now) != 0)
                continue;
            json_array_append_new(list,
                                  json_pack("{si ss ss* si so ss}", "pid", member->pid, "role",
                                            servers ? "server" : "rank", "job", servers ? NULL : job,
                                            "node_rank", (int)member->node_rank, "cpus", cpus_text(&now),
                                            "placed_by", placed_by(scheduler, member)));
        }
    }
    return list;
}
