/* The scheduler on a described node of 2 NUMA nodes and 16 cores, with modelled processes. */
#include "scheduler/scheduler.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define ALL 0xffff
#define SERVER 1

static struct {
    unsigned long cpus;
    size_t threads;
    size_t openmp;
} processes[256];

static struct scheduler *scheduler;

static int model_affinity(int pid, struct cpus *cpus)
{
    *cpus = (struct cpus){{processes[pid].cpus}};
    return 0;
}

static void model_move(int pid, const struct cpus *from, const struct cpus *to)
{
    assert_int_equal(processes[pid].cpus, from->words[0]);
    processes[pid].cpus = to->words[0];
}

static size_t model_thread_count(int pid)
{
    return processes[pid].threads;
}

static size_t model_openmp_threads(int pid)
{
    return processes[pid].openmp;
}

static const struct process_control model = {model_affinity, model_move, model_thread_count,
                                             model_openmp_threads};

static void arrive(int pid, int first, uint32_t size, unsigned long cpus, size_t openmp)
{
    processes[pid].cpus = cpus;
    processes[pid].threads = 2;
    processes[pid].openmp = openmp;
    scheduler_arrive(scheduler, &(struct scheduled_process){pid, pid == SERVER, (uint64_t)first,
                                                            (uint32_t)(pid - first), size});
}

/* Its ranks have the pids from `first` on. */
static void launch(int first, uint32_t size, unsigned long cpus, size_t openmp)
{
    for (uint32_t rank = 0; rank < size; rank++)
        arrive(first + (int)rank, first, size, cpus, openmp);
}

static void start(enum scheduler_mode mode, unsigned long cpus)
{
    assert_int_equal(scheduler_create(mode, "numa:2 core:8 pu:1", &model, &scheduler), 0);
    launch(SERVER, 1, cpus, 1);
}

static int stop(void **state)
{
    (void)state;
    scheduler_destroy(scheduler);
    scheduler = NULL;
    return 0;
}

static unsigned long cpus_of(int first, int count)
{
    unsigned long cpus = 0;
    for (int pid = first; pid < first + count; pid++)
        cpus |= processes[pid].cpus;
    return cpus;
}

static void on_lends_the_servers_core_and_stacks_no_ranks_for_a_flush(void **state)
{
    (void)state;
    start(SCHEDULER_ON, ALL);
    launch(10, 16, ALL, 1);
    assert_int_equal(processes[SERVER].cpus, 0x80);
    assert_int_equal(cpus_of(10, 16), ALL);
    scheduler_set_flushing(scheduler, true);
    assert_int_equal(cpus_of(10, 16), ALL);
}

static void on_stays_inside_what_the_launcher_gave(void **state)
{
    (void)state;
    start(SCHEDULER_ON, 0x0303);
    launch(10, 6, 0x0303, 1);
    assert_int_equal(cpus_of(10, 6) | processes[SERVER].cpus, 0x0303);
}

static void auto_shares_the_node_out_again_as_programs_come_and_go(void **state)
{
    (void)state;
    start(SCHEDULER_AUTO, ALL);
    launch(10, 2, ALL, 1);
    assert_int_equal(processes[10].cpus, 0xff00);
    assert_int_equal(processes[11].cpus, 0x00ff);
    launch(20, 2, ALL, 1);
    assert_int_equal(cpus_of(10, 2), 0x0f0f);
    assert_int_equal(cpus_of(20, 2), 0xf0f0);
    scheduler_set_flushing(scheduler, true);
    assert_int_equal(cpus_of(10, 2) | cpus_of(20, 2), ALL & ~0x80);
    scheduler_set_flushing(scheduler, false);
    scheduler_leave(scheduler, 10);
    scheduler_leave(scheduler, 11);
    assert_int_equal(processes[10].cpus, ALL);
    assert_int_equal(processes[20].cpus, 0xff00);
}

static void auto_stacks_no_ranks_for_a_flush(void **state)
{
    (void)state;
    start(SCHEDULER_AUTO, ALL);
    launch(10, 16, ALL, 1);
    scheduler_set_flushing(scheduler, true);
    for (int pid = 10; pid < 26; pid++)
        assert_true(processes[pid].cpus == 0x00ff || processes[pid].cpus == 0xff00);
}

static void auto_leaves_bound_ranks_alone_and_keeps_others_off_their_cores(void **state)
{
    (void)state;
    start(SCHEDULER_AUTO, ALL);
    arrive(10, 10, 2, 0x0003, 1);
    arrive(11, 10, 2, 0x0300, 1);
    launch(20, 2, ALL, 1);
    assert_int_equal(cpus_of(20, 2), 0xfcfc);
    scheduler_set_flushing(scheduler, true);
    assert_int_equal(processes[10].cpus, 0x0003);
    assert_int_equal(processes[11].cpus, 0x0300);
}

static void auto_gives_each_openmp_thread_a_core(void **state)
{
    (void)state;
    start(SCHEDULER_AUTO, ALL);
    launch(10, 4, ALL, 4);
    scheduler_set_flushing(scheduler, true);
    assert_int_equal(cpus_of(10, 4), ALL);
    for (int pid = 10; pid < 14; pid++)
        assert_int_equal(__builtin_popcountl(processes[pid].cpus), 4);
    launch(20, 2, ALL, THREADS_ONE_PER_CPU);
    assert_int_equal(processes[10].cpus, ALL);
    assert_int_equal(processes[20].cpus, ALL);
}

static void auto_frees_a_rank_that_starts_more_threads_than_it_has_cores(void **state)
{
    (void)state;
    start(SCHEDULER_AUTO, ALL);
    launch(10, 4, ALL, 1);
    processes[10].threads += 7;
    scheduler_set_flushing(scheduler, true);
    assert_int_equal(processes[10].cpus, ALL);
}

static void a_rank_that_binds_itself_keeps_its_choice(void **state)
{
    (void)state;
    start(SCHEDULER_ON, ALL);
    launch(10, 16, ALL, 1);
    processes[25].cpus = 0x8080;
    scheduler_set_flushing(scheduler, true);
    stop(NULL);
    assert_int_equal(processes[25].cpus, 0x8080);
    assert_int_equal(processes[24].cpus, ALL);
}

static void off_moves_nothing_and_still_reports(void **state)
{
    (void)state;
    start(SCHEDULER_OFF, ALL);
    launch(10, 1, 0x010f, 1);
    scheduler_set_flushing(scheduler, true);
    json_t *bindings = scheduler_bindings(scheduler);
    json_t *expected = json_loads("[{\"pid\": 1, \"role\": \"server\", \"node_rank\": 0, \"cpus\": \"0-15\", "
                                  "\"placed_by\": \"nobody\"},"
                                  " {\"pid\": 10, \"role\": \"rank\", \"job\": \"000000000000000a\", "
                                  "\"node_rank\": 0, \"cpus\": \"0-3,8\","
                                  "  \"placed_by\": \"launcher\"}]",
                                  0, NULL);
    assert_true(json_equal(bindings, expected));
    json_decref(bindings);
    json_decref(expected);
}

static void a_nonsensical_arrival_is_ignored(void **state)
{
    (void)state;
    start(SCHEDULER_ON, ALL);
    arrive(15, 10, 2, ALL, 1);
    arrive(0, 0, 1, ALL, 1);
    arrive(20, 20, UINT32_MAX, ALL, 1);
    scheduler_leave(scheduler, 99);
    assert_int_equal(processes[15].cpus & processes[0].cpus & processes[20].cpus, ALL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(on_lends_the_servers_core_and_stacks_no_ranks_for_a_flush, stop),
        cmocka_unit_test_teardown(on_stays_inside_what_the_launcher_gave, stop),
        cmocka_unit_test_teardown(auto_shares_the_node_out_again_as_programs_come_and_go, stop),
        cmocka_unit_test_teardown(auto_stacks_no_ranks_for_a_flush, stop),
        cmocka_unit_test_teardown(auto_leaves_bound_ranks_alone_and_keeps_others_off_their_cores, stop),
        cmocka_unit_test_teardown(auto_gives_each_openmp_thread_a_core, stop),
        cmocka_unit_test_teardown(auto_frees_a_rank_that_starts_more_threads_than_it_has_cores, stop),
        cmocka_unit_test_teardown(a_rank_that_binds_itself_keeps_its_choice, stop),
        cmocka_unit_test_teardown(off_moves_nothing_and_still_reports, stop),
        cmocka_unit_test_teardown(a_nonsensical_arrival_is_ignored, stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
