#include "scheduler/binding.h"
#include "scheduler/core_plan.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

/* The paper's Fig. 4 has two sockets of three cores, and counts from 1. */
enum { C1, C2, C3, C4, C5, C6 };
static const uint32_t figure_numa[] = {0, 0, 0, 1, 1, 1};

#define LIST(...) (const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t)

/* `expected` is S1, S2, and then each program's ranks. */
static void assert_figure(const uint32_t *programs, size_t count, bool flushing, const uint32_t *expected,
                          size_t processes)
{
    uint32_t cores[16];
    struct core_request request = {figure_numa, 6, 2, programs, count, flushing};
    assert_int_equal(core_request_processes(&request), processes);
    assert_int_equal(core_plan(&request, cores), 0);
    assert_memory_equal(cores, expected, processes * sizeof *cores);
}

static void figure_4b_has_none_of_the_stacking_or_crowding_of_4a(void **state)
{
    (void)state;
    assert_figure(LIST(2, 2), false, LIST(C3, C6, C1, C4, C2, C5));
    assert_figure(LIST(2, 2), true, LIST(C3, C6, C1, C4, C2, C5));
}

static void figure_4c_during_a_flush_extra_ranks_share_their_own_programs_cores(void **state)
{
    (void)state;
    assert_figure(LIST(4, 2), true, LIST(C3, C6, C1, C4, C1, C4, C2, C5));
    assert_figure(LIST(2, 4), true, LIST(C3, C6, C1, C4, C2, C5, C2, C5));
}

static void figure_4d_extra_ranks_use_idle_server_cores(void **state)
{
    (void)state;
    assert_figure(LIST(4, 2), false, LIST(C3, C6, C1, C4, C3, C6, C2, C5));
}

static void the_cores_of_a_program_that_left_are_used_again(void **state)
{
    (void)state;
    assert_figure(LIST(4), true, LIST(C3, C6, C1, C4, C2, C5));
}

static void a_remainder_goes_to_the_less_loaded_numa_node(void **state)
{
    (void)state;
    assert_figure(LIST(1, 3), false, LIST(C3, C6, C1, C4, C2, C5));
}

/* Each package has DRAM and a second kind of memory, as with HBM or a GPU's. */
static void only_the_dram_of_the_cores_holds_the_pool(void **state)
{
    struct topology topology;

    (void)state;
    assert_int_equal(topology_load("pack:2 [numa(indexes=0,2,1,3)] [numa] core:2 pu:1", &topology), 0);
    assert_int_equal(topology.dram_nodes, 1 << 0 | 1 << 1);
    topology_free(&topology);
}

static void a_bad_topology_is_refused(void **state)
{
    (void)state;
    struct topology topology;
    assert_int_equal(topology_load("numa:2 kore:4", &topology), -EINVAL);
    assert_int_equal(topology_load("", &topology), -EINVAL);
    assert_int_equal(topology_load("/dev/null", &topology), -EINVAL);
}

#define CORES_MOST 256
#define PROCESSES_MOST 2048

struct spread {
    uint32_t least, most;
};

static struct spread spread_of(const uint32_t *values, size_t count)
{
    struct spread spread = {UINT32_MAX, 0};
    for (size_t i = 0; i < count; i++) {
        spread.least = values[i] < spread.least ? values[i] : spread.least;
        spread.most = values[i] > spread.most ? values[i] : spread.most;
    }
    return spread;
}

static void assert_even_over_numa(const struct core_request *request, const uint32_t *cores, size_t count)
{
    uint32_t load[8] = {0};
    for (size_t i = 0; i < count; i++)
        load[request->core_numa[cores[i]]]++;
    struct spread spread = spread_of(load, request->core_numa[request->core_count - 1] + 1);
    assert_true(spread.most - spread.least <= 1);
}

static void assert_balanced(const struct core_request *request, const uint32_t *cores)
{
    assert_even_over_numa(request, cores, core_request_processes(request));
    assert_even_over_numa(request, cores, request->servers);
    const uint32_t *next = cores + request->servers;
    for (size_t program = 0; program < request->program_count; program++) {
        assert_even_over_numa(request, next, request->programs[program]);
        next += request->programs[program];
    }
}

static void assert_no_needless_sharing(const struct core_request *request, const uint32_t *cores)
{
    uint32_t all[CORES_MOST] = {0};
    uint32_t ranks[CORES_MOST] = {0};
    for (size_t i = 0; i < core_request_processes(request); i++) {
        assert_true(cores[i] < request->core_count);
        all[cores[i]]++;
        ranks[cores[i]] += i >= request->servers;
    }
    struct spread spread = spread_of(all, request->core_count);
    assert_true(spread.most <= 1 || spread.least >= 1);
    for (size_t a = 0; a < request->core_count; a++)
        for (size_t b = 0; b < request->core_count; b++)
            assert_true(request->core_numa[a] != request->core_numa[b] || ranks[a] <= ranks[b] + 1);
}

static void assert_only_ranks_on_server_cores_move(const struct core_request *request, const uint32_t *idle,
                                                   const uint32_t *busy)
{
    bool is_servers[CORES_MOST] = {0};
    size_t others = request->core_count;
    for (size_t i = 0; i < request->servers; i++) {
        others -= !is_servers[idle[i]];
        is_servers[idle[i]] = true;
    }
    for (size_t i = 0; i < core_request_processes(request); i++) {
        if (i >= request->servers && is_servers[idle[i]] && others > 0)
            assert_false(is_servers[busy[i]]);
        else
            assert_int_equal(busy[i], idle[i]);
    }
}

static void assert_bindings_fit(const struct node_plan *placement, const struct cpus *cpuset, size_t threads)
{
    for (size_t process = 0; process < placement->processes; process += 1 + placement->processes / 16) {
        struct cpus strict = binding_strict(placement, process, threads);
        struct cpus gentle = binding_gentle(placement, process, threads);
        assert_true(cpus_count(&strict) > 0 && cpus_include(cpuset, &strict) &&
                    cpus_include(cpuset, &gentle));
        if (process >= placement->servers && cpus_count(&gentle) > 0)
            assert_true(cpus_count(&gentle) >= 2 && cpus_count(&gentle) >= threads);
    }
}

static uint32_t up_to(size_t most)
{
    return 1 + (uint32_t)((size_t)random() % most);
}

static void every_plan_is_balanced_and_inside_the_cpuset(void **state)
{
    (void)state;
    srandom(3);
    for (int trial = 0; trial < 600; trial++) {
        char description[64];
        uint32_t numa = trial < 2 ? 8 : up_to(8);
        uint32_t width = trial < 2 ? 32 : up_to(32);
        snprintf(description, sizeof description, "numa:%u core:%u pu:%u", numa, width, 1 + trial % 2);
        struct topology whole;
        struct topology topology;
        assert_int_equal(topology_load(description, &whole), 0);
        assert_int_equal(whole.core_count, numa * width);

        bool restricted = trial % 3 == 2;
        struct cpus cpuset = {0};
        cpus_put(&cpuset, 0);
        for (size_t cpu = 0; cpu < 2 * CORES_MOST; cpu++)
            if (!restricted || random() % 2)
                cpus_put(&cpuset, cpu);
        assert_int_equal(topology_restrict(&whole, &cpuset, &topology), 0);

        uint32_t programs[4];
        struct core_request request = {
            topology.core_numa, topology.core_count, up_to(2 * numa), programs, up_to(4), false};
        for (size_t i = 0; i < request.program_count; i++)
            programs[i] = up_to(up_to(topology.core_count));
        uint32_t idle[PROCESSES_MOST];
        uint32_t busy[PROCESSES_MOST];
        assert_int_equal(core_plan(&request, idle), 0);
        request.flushing = true;
        assert_int_equal(core_plan(&request, busy), 0);

        if (!restricted)
            assert_balanced(&request, idle);
        assert_no_needless_sharing(&request, idle);
        assert_only_ranks_on_server_cores_move(&request, idle, busy);
        size_t processes = core_request_processes(&request);
        assert_bindings_fit(&(struct node_plan){&topology, idle, request.servers, processes, false}, &cpuset,
                            up_to(4));
        assert_bindings_fit(&(struct node_plan){&topology, busy, request.servers, processes, true}, &cpuset,
                            up_to(4));
        topology_free(&whole);
        topology_free(&topology);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(figure_4b_has_none_of_the_stacking_or_crowding_of_4a),
        cmocka_unit_test(figure_4c_during_a_flush_extra_ranks_share_their_own_programs_cores),
        cmocka_unit_test(figure_4d_extra_ranks_use_idle_server_cores),
        cmocka_unit_test(the_cores_of_a_program_that_left_are_used_again),
        cmocka_unit_test(a_remainder_goes_to_the_less_loaded_numa_node),
        cmocka_unit_test(only_the_dram_of_the_cores_holds_the_pool),
        cmocka_unit_test(a_bad_topology_is_refused),
        cmocka_unit_test(every_plan_is_balanced_and_inside_the_cpuset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
