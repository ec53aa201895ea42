/* Whole servers in the simulated world of tests/world/, one process for each seed.
 *
 * UNIVISTOR_TEST_SEEDS is the number of seeds, and UNIVISTOR_TEST_FIRST_SEED the first. With TRACE set, each
 * prints all that happens. An argument is a pattern of the tests to run. */
#include "tests/simulation/random.h"
#include "tests/world/checkpoints.h"
#include "tests/world/creates.h"
#include "tests/world/scenario.h"
#include "tests/world/tally.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define SEEDS 400
#define SEED_SECONDS 120 /* Against a loop in which no simulated time passes. */

uint64_t *tallies;

static uint64_t number_in(const char *variable, uint64_t otherwise)
{
    const char *text = getenv(variable);

    return text ? strtoull(text, NULL, 10) : otherwise;
}

/* From 2 to 64. Most faults need only a few, and those run quickly. */
static int servers_for(uint64_t seed)
{
    static const uint64_t most[] = {2, 3, 3, 4, 4, 6, 8, 16, 32, 64};
    const uint64_t bound = most[random_below(&seed, sizeof most / sizeof *most)];

    return random_below(&seed, 4) == 0 ? (int)bound : 2 + (int)random_below(&seed, bound - 1);
}

/* Returns the digest, or 0 if the seed fails. */
static uint64_t run_story(uint64_t (*story)(uint64_t, int, bool), uint64_t seed, int servers)
{
    uint64_t *digest = &tallies[TALLY_COUNT];
    int status = -1;

    *digest = 0;
    fflush(stdout);
    const pid_t pid = fork();
    if (pid == 0) {
        alarm(SEED_SECONDS);
        *digest = story(seed, servers, getenv("TRACE") != NULL);
        fflush(stdout);
        _exit(EXIT_SUCCESS);
    }
    waitpid(pid, &status, 0);
    if (status != 0)
        printf("# seed %ju fails with %d servers (status %d)\n", (uintmax_t)seed, servers, status);
    return *digest;
}

static uint64_t run_seed(uint64_t seed, int servers)
{
    return run_story(scenario_run, seed, servers);
}

static void a_recent_checkpoint_survives_a_lost_node(void **state)
{
    const uint64_t first = number_in("UNIVISTOR_TEST_FIRST_SEED", 1);
    const uint64_t count = number_in("UNIVISTOR_TEST_SEEDS", SEEDS);
    unsigned failures = 0;

    (void)state;
    for (uint64_t seed = first; seed < first + count; seed++)
        failures += run_story(checkpoints_run, seed, seed % 5 == 0 ? 1 : servers_for(seed)) == 0;
    assert_int_equal(failures, 0);
    assert_true(count < SEEDS || tallies[CHECKPOINTS_FOUND] > count / 2);
}

/* The tallies from `first_tally` up to `end_tally` must all have risen. */
static void run_seeds(uint64_t (*story)(uint64_t, int, bool), int first_tally, int end_tally)
{
    static const char *const names[] = {
#define TALLY(name) #name,
        TALLIES
#undef TALLY
    };
    const uint64_t first = number_in("UNIVISTOR_TEST_FIRST_SEED", 1);
    const uint64_t count = number_in("UNIVISTOR_TEST_SEEDS", SEEDS);
    unsigned failures = 0;

    for (uint64_t seed = first; seed < first + count; seed++)
        failures += run_story(story, seed, servers_for(seed)) == 0;
    for (int i = first_tally; i < end_tally; i++)
        printf("# %s: %ju\n", names[i], (uintmax_t)tallies[i]);
    assert_int_equal(failures, 0);
    for (int i = first_tally; count >= SEEDS && i < end_tally; i++)
        assert_true(tallies[i] > 0);
}

static void no_returned_write_is_lost_and_no_partial_file_passes_for_whole(void **state)
{
    (void)state;
    run_seeds(scenario_run, 0, FIRST_PARTNER_TALLY);
}

static void a_file_that_was_closed_with_two_copies_outlives_any_node(void **state)
{
    (void)state;
    run_seeds(scenario_run_with_partners, FIRST_PARTNER_TALLY, TALLY_COUNT);
}

/* One server takes short cuts of its own. */
static void the_same_holds_for_one_server(void **state)
{
    const uint64_t first = number_in("UNIVISTOR_TEST_FIRST_SEED", 1);
    unsigned failures = 0;

    (void)state;
    for (uint64_t seed = first; seed <= first + number_in("UNIVISTOR_TEST_SEEDS", SEEDS) / 4; seed++)
        failures += run_seed(seed, 1) == 0;
    assert_int_equal(failures, 0);
}

/* In the first, a file whose mark could not be read was taken for deleted. In the second, a home was given
 * its own path as a new one. In the others, the batches of one write merged. */
static void seeds_that_have_found_faults_pass(void **state)
{
    static const uint64_t seeds[] = {381, 1331, 5099, 7864};

    (void)state;
    for (size_t i = 0; i < sizeof seeds / sizeof *seeds && !getenv("TRACE"); i++)
        assert_true(run_seed(seeds[i], servers_for(seeds[i])) != 0);
}

static void no_server_of_512_has_twice_the_mean_load_when_all_create_in_one_folder(void **state)
{
    (void)state;
    assert_true(run_story(creates_run, 1, 512) != 0);
}

static void a_seed_replays_exactly(void **state)
{
    uint64_t last = 0;

    (void)state;
    for (uint64_t seed = 1; seed <= 20 && !getenv("TRACE"); seed++) {
        const uint64_t digest = run_seed(seed, servers_for(seed));

        assert_true(digest != 0 && digest != last);
        assert_int_equal(run_seed(seed, servers_for(seed)), digest);
        last = digest;
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_recent_checkpoint_survives_a_lost_node),
        cmocka_unit_test(no_returned_write_is_lost_and_no_partial_file_passes_for_whole),
        cmocka_unit_test(a_file_that_was_closed_with_two_copies_outlives_any_node),
        cmocka_unit_test(the_same_holds_for_one_server),
        cmocka_unit_test(seeds_that_have_found_faults_pass),
        cmocka_unit_test(no_server_of_512_has_twice_the_mean_load_when_all_create_in_one_folder),
        cmocka_unit_test(a_seed_replays_exactly),
    };

    tallies = mmap(NULL, (TALLY_COUNT + 1) * sizeof *tallies, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
