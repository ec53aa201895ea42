#include "scheduler/binding.h"

struct share {
    struct cpus cpus;
    size_t cores;
};

/* A process's NUMA node, with or without the servers' cores. */
struct neighbourhood {
    const struct seating *seating;
    uint32_t numa;
    bool without_servers;
    size_t cores;
    size_t ranks;
    size_t place; /* Of the process among those ranks. */
};

static bool contains(const struct neighbourhood *around, size_t core)
{
    const struct seating *seating = around->seating;
    if (seating->topology->core_numa[core] != around->numa)
        return false;
    for (size_t server = 0; around->without_servers && server < seating->servers; server++)
        if (seating->cores[server] == core)
            return false;
    return true;
}

static struct neighbourhood survey(const struct seating *seating, size_t process, bool without_servers)
{
    const uint32_t *core_numa = seating->topology->core_numa;
    struct neighbourhood around = {
        .seating = seating,
        .numa = core_numa[seating->cores[process]],
        .without_servers = without_servers,
    };
    for (size_t core = 0; core < seating->topology->core_count; core++)
        around.cores += contains(&around, core);
    for (size_t other = seating->servers; other < seating->processes; other++) {
        if (core_numa[seating->cores[other]] == around.numa) {
            around.ranks++;
            around.place += other < process;
        }
    }
    return around;
}

/* Its cores from the `first` up to, and without, the `end`th. */
static struct share slice(const struct neighbourhood *around, size_t first, size_t end)
{
    const struct topology *topology = around->seating->topology;
    struct share share = {.cores = end - first};
    for (size_t core = 0, seen = 0; core < topology->core_count && seen < end; core++)
        if (contains(around, core) && seen++ >= first)
            cpus_add(&share.cpus, &topology->core_cpus[core]);
    return share;
}

static struct share own_share(const struct neighbourhood *around)
{
    if (around->ranks == 0)
        return (struct share){0};
    return slice(around, around->place * around->cores / around->ranks,
                 (around->place + 1) * around->cores / around->ranks);
}

struct cpus binding_strict(const struct seating *seating, size_t process, size_t threads)
{
    if (process >= seating->servers && threads > 1) {
        struct neighbourhood around = survey(seating, process, seating->flushing);
        if (around.cores >= around.ranks)
            return own_share(&around).cpus;
    }
    return seating->topology->core_cpus[seating->cores[process]];
}

/* Empty if nothing in `around` will do. */
static struct share gentle_share(const struct neighbourhood *around, size_t threads)
{
    /* Either all ranks of a NUMA node get shares of it, or they roam it together. */
    struct share share = {0};
    if (around->cores >= 2 * around->ranks)
        share = own_share(around);
    else if (threads == 1 && (around->cores >= around->ranks || !around->without_servers))
        share = slice(around, 0, around->cores);
    return share.cores >= 2 && cpus_count(&share.cpus) >= threads ? share : (struct share){0};
}

struct cpus binding_gentle(const struct seating *seating, size_t process, size_t threads)
{
    struct neighbourhood whole = survey(seating, process, false);
    if (process < seating->servers)
        return slice(&whole, 0, whole.cores).cpus;

    /* A threaded rank keeps the same cores through a flush: its threads are sized to them. */
    if (seating->flushing && threads == 1) {
        struct neighbourhood spare = survey(seating, process, true);
        struct share share = gentle_share(&spare, threads);
        if (share.cores > 0)
            return share.cpus;
    }
    return gentle_share(&whole, threads).cpus;
}
