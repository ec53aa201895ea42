#include "scheduler/binding.h"

struct portion {
    struct cpus cpus;
    size_t cores;
};

/* A process's NUMA node, with or without the servers' cores. */
struct neighbourhood {
    const struct node_plan *placement;
    uint32_t numa;
    bool without_servers;
    size_t cores;
    size_t ranks;
    size_t place; /* The process's position among those ranks. */
};

static bool contains(const struct neighbourhood *around, size_t core)
{
    const struct node_plan *placement = around->placement;
    if (placement->topology->core_numa[core] != around->numa)
        return false;
    for (size_t server = 0; around->without_servers && server < placement->servers; server++)
        if (placement->cores[server] == core)
            return false;
    return true;
}

static struct neighbourhood survey(const struct node_plan *placement, size_t process, bool without_servers)
{
    const uint32_t *core_numa = placement->topology->core_numa;
    struct neighbourhood around = {
        .placement = placement,
        .numa = core_numa[placement->cores[process]],
        .without_servers = without_servers,
    };
    for (size_t core = 0; core < placement->topology->core_count; core++)
        around.cores += contains(&around, core);
    for (size_t other = placement->servers; other < placement->processes; other++) {
        if (core_numa[placement->cores[other]] == around.numa) {
            around.ranks++;
            around.place += other < process;
        }
    }
    return around;
}

/* Returns the neighbourhood's cores from number `first` up to, but not including, number `end`. */
static struct portion slice(const struct neighbourhood *around, size_t first, size_t end)
{
    const struct topology *topology = around->placement->topology;
    struct portion portion = {.cores = end - first};
    for (size_t core = 0, seen = 0; core < topology->core_count && seen < end; core++)
        if (contains(around, core) && seen++ >= first)
            cpus_add(&portion.cpus, &topology->core_cpus[core]);
    return portion;
}

static struct portion own_portion(const struct neighbourhood *around)
{
    if (around->ranks == 0)
        return (struct portion){0};
    return slice(around, around->place * around->cores / around->ranks,
                 (around->place + 1) * around->cores / around->ranks);
}

struct cpus binding_strict(const struct node_plan *placement, size_t process, size_t threads)
{
    if (process >= placement->servers && threads > 1) {
        struct neighbourhood around = survey(placement, process, placement->flushing);
        if (around.cores >= around.ranks)
            return own_portion(&around).cpus;
    }
    return placement->topology->core_cpus[placement->cores[process]];
}

/* Returns an empty portion if nothing in `around` will do. */
static struct portion gentle_portion(const struct neighbourhood *around, size_t threads)
{
    /* Either each rank of a NUMA node gets a portion of its cores, or all of them may run on any. */
    struct portion portion = {0};
    if (around->cores >= 2 * around->ranks)
        portion = own_portion(around);
    else if (threads == 1 && (around->cores >= around->ranks || !around->without_servers))
        portion = slice(around, 0, around->cores);
    return portion.cores >= 2 && cpus_count(&portion.cpus) >= threads ? portion : (struct portion){0};
}

struct cpus binding_gentle(const struct node_plan *placement, size_t process, size_t threads)
{
    struct neighbourhood whole = survey(placement, process, false);
    if (process < placement->servers)
        return slice(&whole, 0, whole.cores).cpus;

    /* A threaded rank keeps the same cores through a flush: its threads are sized to them. */
    if (placement->flushing && threads == 1) {
        struct neighbourhood spare = survey(placement, process, true);
        struct portion portion = gentle_portion(&spare, threads);
        if (portion.cores > 0)
            return portion.cpus;
    }
    return gentle_portion(&whole, threads).cpus;
}
