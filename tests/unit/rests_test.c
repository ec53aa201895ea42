#include "flush/rests.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

struct program {
    struct rests rests;
    double now;
};

/* Returns whether the pause was taken for a rest. */
static int pause_for(struct program *program, double length)
{
    const int is_rest = rests_threshold(&program->rests, program->now) <= length;

    program->now += length;
    rests_note_pause(&program->rests, length, program->now);
    return is_rest;
}

/* Requires that only its computing is taken for a rest. */
static void take_step(struct program *program, double computing, double between_files)
{
    assert_true(pause_for(program, computing));
    for (int file = 0; file < 3; file++)
        assert_false(pause_for(program, between_files));
}

static void pauses_between_the_files_of_a_checkpoint_are_no_rests(void **state)
{
    (void)state;
    for (double computing = 0.1; computing < 4000; computing *= 3) { /* NOLINT(*-flp30-c,*FloatLoopCounter) */
        struct program program = {.now = 100};

        for (int step = 0; step < 50; step++)
            take_step(&program, computing, computing < 4 ? computing / 5 : 0.8);
    }
}

static void one_slow_step_hides_no_rest_after_its_own_length(void **state)
{
    struct program program = {.now = 100};

    (void)state;
    for (int step = 0; step < 5; step++)
        take_step(&program, 0.3, 0.02);
    pause_for(&program, 1.5);
    for (int step = 0; step < 6; step++)
        pause_for(&program, 0.3);
    for (int step = 0; step < 50; step++)
        take_step(&program, 0.3, 0.02);
}

static void a_program_that_speeds_up_is_followed(void **state)
{
    struct program program = {.now = 100};

    (void)state;
    for (int step = 0; step < 20; step++)
        take_step(&program, 1, 0.001);
    for (int step = 0; step < 110; step++)
        pause_for(&program, 0.1);
    take_step(&program, 0.1, 0.001);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pauses_between_the_files_of_a_checkpoint_are_no_rests),
        cmocka_unit_test(one_slow_step_hides_no_rest_after_its_own_length),
        cmocka_unit_test(a_program_that_speeds_up_is_followed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
