#include "scheduler/core_plan.h"

#include <errno.h>
#include <stdlib.h>

#define NONE UINT32_MAX

struct numa_load {
    uint64_t cores;
    uint64_t processes;
    uint64_t of_group; /* How many of the processes belong to the program that is being spread. */
};

struct core_load {
    uint32_t servers;
    uint32_t ranks;
    uint32_t program; /* The program of the core's first rank. */
};

/* A process that has a NUMA node, and has yet to get a core. */
struct seat {
    uint32_t process;
    uint32_t program;
    uint32_t numa;
    uint32_t arrival; /* How many of its program came to this NUMA node before it. */
};

struct planner {
    const struct core_request *request;
    struct numa_load *numa;
    size_t numa_count;
    struct core_load *load;
    struct seat *seats;
    size_t seat_count;
};

size_t core_request_processes(const struct core_request *request)
{
    size_t count = request->servers;
    for (size_t i = 0; i < request->program_count; i++)
        count += request->programs[i];
    return count;
}

static bool numa_is_better(const struct numa_load *a, const struct numa_load *b)
{
    bool a_has_room = a->processes < a->cores;
    bool b_has_room = b->processes < b->cores;
    if (a_has_room != b_has_room)
        return a_has_room;
    /* Loads for each core, compared without dividing. */
    if (a->of_group * b->cores != b->of_group * a->cores)
        return a->of_group * b->cores < b->of_group * a->cores;
    return a->processes * b->cores < b->processes * a->cores;
}

static void spread(struct planner *planner, uint32_t program, uint32_t count)
{
    struct numa_load *numa = planner->numa;
    for (size_t node = 0; node < planner->numa_count; node++)
        numa[node].of_group = 0;

    for (uint32_t i = 0; i < count; i++) {
        uint32_t best = planner->request->core_numa[0];
        for (uint32_t node = 0; node < planner->numa_count; node++)
            if (numa[node].cores > 0 && numa_is_better(&numa[node], &numa[best]))
                best = node;
        uint32_t process = (uint32_t)planner->seat_count++;
        planner->seats[process] = (struct seat){process, program, best, (uint32_t)numa[best].of_group++};
        numa[best].processes++;
    }
}

/* Servers fill a NUMA node from its last core, and ranks from its first. */
static uint32_t seat_server(struct planner *planner, const struct seat *seat)
{
    uint32_t best = NONE;
    for (uint32_t core = 0; core < planner->request->core_count; core++)
        if (planner->request->core_numa[core] == seat->numa &&
            (best == NONE || planner->load[core].servers <= planner->load[best].servers))
            best = core;
    planner->load[best].servers++;
    return best;
}

static bool core_is_better(const struct core_load *a, const struct core_load *b, uint32_t program)
{
    if (a->ranks != b->ranks)
        return a->ranks < b->ranks;
    if (a->servers != b->servers)
        return a->servers < b->servers;
    return a->ranks > 0 && a->program == program && b->program != program;
}

/* The best core in `numa`, or anywhere if that is NONE. NONE if there is no such core. */
static uint32_t find_core(const struct planner *planner, uint32_t program, uint32_t numa, bool with_servers)
{
    uint32_t best = NONE;
    for (uint32_t core = 0; core < planner->request->core_count; core++) {
        const struct core_load *load = &planner->load[core];
        if ((numa != NONE && planner->request->core_numa[core] != numa) ||
            (load->servers > 0 && !with_servers))
            continue;
        if (best == NONE || core_is_better(load, &planner->load[best], program))
            best = core;
    }
    return best;
}

static uint32_t take_core(struct planner *planner, uint32_t core, uint32_t program)
{
    if (planner->load[core].ranks++ == 0)
        planner->load[core].program = program;
    return core;
}

static int by_arrival(const void *left, const void *right)
{
    const struct seat *a = left;
    const struct seat *b = right;
    if (a->arrival != b->arrival)
        return a->arrival < b->arrival ? -1 : 1;
    return a->process < b->process ? -1 : a->process > b->process;
}

static void seat_all(struct planner *planner, uint32_t *cores)
{
    const struct core_request *request = planner->request;
    spread(planner, NONE, request->servers);
    for (uint32_t program = 0; program < request->program_count; program++)
        spread(planner, program, request->programs[program]);

    for (uint32_t server = 0; server < request->servers; server++)
        cores[server] = seat_server(planner, &planner->seats[server]);

    /* The programs' ranks are interleaved, so that a large program does not use up the cores before a small
     * one has any. */
    struct seat *ranks = planner->seats + request->servers;
    struct seat *end = planner->seats + planner->seat_count;
    qsort(ranks, (size_t)(end - ranks), sizeof *ranks, by_arrival);
    for (const struct seat *seat = ranks; seat < end; seat++)
        cores[seat->process] =
            take_core(planner, find_core(planner, seat->program, seat->numa, true), seat->program);

    for (const struct seat *seat = ranks; request->flushing && seat < end; seat++) {
        if (planner->load[cores[seat->process]].servers == 0)
            continue;
        uint32_t core = find_core(planner, seat->program, seat->numa, false);
        if (core == NONE)
            core = find_core(planner, seat->program, NONE, false);
        if (core != NONE)
            cores[seat->process] = take_core(planner, core, seat->program);
    }
}

int core_plan(const struct core_request *request, uint32_t *cores)
{
    if (request->core_count == 0)
        return -EINVAL;
    struct planner planner = {.request = request, .numa_count = 1};
    for (size_t core = 0; core < request->core_count; core++)
        if (request->core_numa[core] >= planner.numa_count)
            planner.numa_count = (size_t)request->core_numa[core] + 1;

    planner.numa = calloc(planner.numa_count, sizeof *planner.numa);
    planner.load = calloc(request->core_count, sizeof *planner.load);
    planner.seats = calloc(core_request_processes(request) + 1, sizeof *planner.seats);
    int error = planner.numa && planner.load && planner.seats ? 0 : -ENOMEM;
    if (!error) {
        for (size_t core = 0; core < request->core_count; core++)
            planner.numa[request->core_numa[core]].cores++;
        seat_all(&planner, cores);
    }
    free(planner.numa);
    free(planner.load);
    free(planner.seats);
    return error;
}
