/* Random programs on a network that reorders between links, held against a model of what the files contain.
 */
#include "tests/unit/workflow_world.h"

#include <errno.h>
#include <math.h>

#define SEEDS 200
#define JOBS 5

static bool writes(const struct open *open)
{
    return open->terms.mode == CLAIM_WRITE;
}

static void assert_exclusion(const struct world *world)
{
    for (const struct open *a = world->opens; a < world->opens + WORLD_OPENS; a++)
        for (const struct open *b = world->opens; a->stage == HOLDING && b < a; b++)
            if (b->stage == HOLDING && a->file == b->file && a->terms.program.job != b->terms.program.job)
                assert_false(writes(a) || writes(b));
}

static void end_all(struct world *world)
{
    for (struct open *open = world->opens; open < world->opens + WORLD_OPENS; open++)
        if (open->stage != IDLE)
            open_kill(open);
    world_run(world, 10);
    for (int i = 0; i < WORLD_SERVERS; i++)
        assert_true(isinf(world->nodes[i].due));
    world_destroy(world);
}

struct chaos {
    struct world *world;
    bool half_written[WORLD_FILES];
    uint64_t jobs[JOBS];
    uint64_t last_job;
};

static bool job_has(const struct chaos *chaos, uint64_t job, enum stage stage, int written_file)
{
    for (const struct open *open = chaos->world->opens; open < chaos->world->opens + WORLD_OPENS; open++)
        if (open->stage == stage && open->terms.program.job == job &&
            (written_file < 0 || (open->file == written_file && writes(open))))
            return true;
    return false;
}

static void act(struct chaos *chaos, uint64_t *job)
{
    struct world *world = chaos->world;
    unsigned choice = world_random(world, 100);
    bool blocked = job_has(chaos, *job, WAITING, -1);
    int held = 0;

    for (struct open *open = world->opens; open < world->opens + WORLD_OPENS; open++) {
        if (open->stage == IDLE || open->terms.program.job != *job)
            continue;
        if (open->stage == HOLDING && writes(open))
            world->exists[open->file] = chaos->half_written[open->file] = true;
        if (choice < 2 || open->stage == FAILED) {
            open_kill(open);
        } else if (!blocked && choice < 50) {
            open_end(open, writes(open) ? OUTCOME_WROTE : OUTCOME_READ);
            if (writes(open))
                chaos->half_written[open->file] = false;
        } else {
            held++;
        }
    }
    if (choice < 2)
        *job = ++chaos->last_job;
    else if (!blocked && choice >= 50 && held < WORLD_OPENS / JOBS)
        open_begin(world_prepare(world, *job, (int)world_random(world, WORLD_FILES),
                                 world_random(world, CLAIM_MODE_COUNT)));
}

static void assert_readers_have_whole_files(const struct chaos *chaos)
{
    for (const struct open *open = chaos->world->opens; open < chaos->world->opens + WORLD_OPENS; open++) {
        if (open->stage != HOLDING || writes(open))
            continue;
        if (!job_has(chaos, open->terms.program.job, HOLDING, open->file)) {
            assert_true(chaos->world->exists[open->file]);
            assert_false(chaos->half_written[open->file]);
        }
    }
}

static void no_reader_ever_gets_half_a_file(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct chaos chaos = {.world = world_create(seed)};
        struct world *world = chaos.world;
        world->readers = seed % 3 == 0;
        for (int i = 0; i < JOBS; i++)
            chaos.jobs[i] = ++chaos.last_job;

        for (int i = 0; i < 2000; i++) {
            unsigned choice = world_random(world, 100);
            if (choice < 40)
                act(&chaos, &chaos.jobs[world_random(world, JOBS)]);
            else if (choice < 98)
                world_step(world);
            else
                world_run(world, 0.7);
            assert_exclusion(world);
            assert_readers_have_whole_files(&chaos);
        }
        end_all(world);
    }
}

/* Program 0 writes; the others read. Returns whether the program has steps left. */
static bool take_lockstep_step(struct world *world, unsigned program, struct open **open, int *done,
                               int steps)
{
    if (!*open && done[program] < steps) {
        *open = world_prepare(world, program + 1, 0, program ? CLAIM_READ : CLAIM_WRITE);
        open_begin(*open);
    } else if (*open && (*open)->stage != WAITING) {
        bool probe = world_random(world, 4) == 0;
        if (program)
            assert_int_equal(done[0], done[program] + 1);
        open_end(*open, probe ? OUTCOME_NOTHING : program ? OUTCOME_READ : OUTCOME_WROTE);
        done[program] += !probe;
        *open = NULL;
    }
    return done[program] < steps;
}

static void in_lockstep_every_reader_gets_every_version_once(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct world *world = world_create(seed);
        world->readers = 1 + seed % (JOBS - 1);
        struct open *opens[JOBS] = {0};
        int done[JOBS] = {0};

        unsigned running = (2U << world->readers) - 1;
        for (int i = 0; running; i++) {
            assert_true(i < 100000);
            unsigned program = world_random(world, world->readers + 1);
            if (!take_lockstep_step(world, program, &opens[program], done, 20))
                running &= ~(1U << program);
            world_step(world);
            assert_exclusion(world);
        }
        end_all(world);
    }
}

/* Each program opens two files and then closes both, or gives up at an error. */
static void every_tangle_of_locks_ends_long_before_the_timeout(void **state)
{
    (void)state;
    int deadlocks = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct world *world = world_create(seed);
        struct open *opens[2][JOBS];
        for (int i = 0; i < WORLD_FILES; i++)
            world->exists[i] = true;
        for (int job = 0; job < JOBS; job++) {
            opens[0][job] = world_prepare(world, job + 1, (int)world_random(world, WORLD_FILES),
                                          world_random(world, CLAIM_MODE_COUNT));
            opens[1][job] = NULL;
            open_begin(opens[0][job]);
        }

        int finished = 0;
        bool over[JOBS] = {0};
        for (; finished < JOBS; world_run(world, 0.3)) {
            assert_true(world->now < 30);
            for (int job = 0; job < JOBS; job++) {
                struct open *last = opens[1][job] ? opens[1][job] : opens[0][job];
                if (over[job] || last->stage == WAITING)
                    continue;
                if (last->stage == HOLDING && !opens[1][job]) {
                    opens[1][job] = world_prepare(world, job + 1, (int)world_random(world, WORLD_FILES),
                                                  world_random(world, CLAIM_MODE_COUNT));
                    open_begin(opens[1][job]);
                    continue;
                }
                assert_true(last->stage == HOLDING || last->answer.status == -EDEADLK);
                deadlocks += last->stage == FAILED;
                if (last->stage == HOLDING)
                    open_end(last, OUTCOME_NOTHING);
                open_end(opens[0][job], OUTCOME_NOTHING);
                over[job] = true;
                finished++;
            }
        }
        end_all(world);
    }
    assert_true(deadlocks > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_reader_ever_gets_half_a_file),
        cmocka_unit_test(in_lockstep_every_reader_gets_every_version_once),
        cmocka_unit_test(every_tangle_of_locks_ends_long_before_the_timeout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
