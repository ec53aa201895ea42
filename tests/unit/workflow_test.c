#include "tests/unit/workflow_world.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { A, B };
enum { PRODUCER = 1, CONSUMER, THIRD, FOURTH };

static struct world *world;

static int set_up(void **state)
{
    (void)state;
    world = world_create(1);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    world_destroy(world);
    return 0;
}

static struct open *begin(struct open *open)
{
    open_begin(open);
    world_run(world, 0);
    return open;
}

static struct open *reader(uint64_t job, int file)
{
    return begin(world_prepare(world, job, file, CLAIM_READ));
}

static struct open *writer(uint64_t job, int file)
{
    struct open *open = begin(world_prepare(world, job, file, CLAIM_WRITE));
    world->exists[file] |= open->stage == HOLDING;
    return open;
}

static void end(struct open *open, enum outcome outcome)
{
    open_end(open, outcome);
    world_run(world, 0);
}

static void die(struct open *open)
{
    open_kill(open);
    world_run(world, 0);
}

static void notice(int file, enum notice notice)
{
    workflow_notice(world->nodes[1].workflow, world_paths[file], notice, &(struct program){.job = FOURTH});
    world_run(world, 0);
}

#define assert_says(text, part) assert_string_equal(strstr(text, part) ? (part) : (text), part)
#define assert_holds(open) assert_int_equal((open)->stage, HOLDING)

static void assert_waits(const struct open *open, const char *reason)
{
    assert_int_equal(open->stage, WAITING);
    assert_says(open->text, reason);
}

static void assert_mirrored(const char *line)
{
    world_run(world, 0.5);
    assert_says(world->state_file, line);
}

#define TEST(name) static void name(void **state __attribute__((unused)))

TEST(a_reader_that_starts_first_gets_the_file_at_the_close)
{
    struct open *early = reader(CONSUMER, A);
    assert_waits(early, "to read /run/a.h5, which does not exist yet");
    struct open *producer = writer(PRODUCER, A);
    world_run(world, 10);
    assert_waits(early, "job1 (pid 1 on n1) is writing");
    end(producer, OUTCOME_WROTE);
    assert_holds(early);
}

TEST(a_file_that_appears_by_other_means_is_found_within_a_second)
{
    struct open *early = reader(CONSUMER, A);
    world_run(world, 600);
    world->exists[A] = true;
    world_run(world, 1.01);
    assert_holds(early);
}

TEST(a_rename_wakes_the_readers_of_the_new_name)
{
    struct open *early = reader(CONSUMER, A);
    notice(A, NOTICE_REPLACED);
    assert_holds(early);
}

TEST(a_reader_outside_the_pattern_waits_for_a_writer_but_not_for_a_file)
{
    struct open *open = world_prepare(world, CONSUMER, A, CLAIM_READ);
    open->terms.awaits = false;
    assert_int_equal(begin(open)->answer.verdict, VERDICT_GRANTED_ABSENT);
    end(open, OUTCOME_NOTHING);
    writer(PRODUCER, A);
    open = world_prepare(world, CONSUMER, A, CLAIM_READ);
    open->terms.awaits = false;
    assert_waits(begin(open), "is writing");
}

TEST(neither_readers_nor_writers_starve)
{
    world->exists[A] = true;
    struct open *first = reader(CONSUMER, A);
    struct open *second = reader(THIRD, A);
    struct open *producer = writer(PRODUCER, A);
    struct open *late = reader(FOURTH, A);
    assert_waits(late, "asked first");
    end(first, OUTCOME_READ);
    assert_waits(producer, "is reading");
    end(second, OUTCOME_READ);
    open_end(producer, OUTCOME_WROTE);
    assert_waits(writer(PRODUCER, A), "job4 (pid 4 on n1) is reading");
    assert_holds(late);
}

TEST(no_program_waits_for_itself)
{
    world->readers = 1;
    struct open *first = writer(PRODUCER, A);
    struct open *outsider = reader(CONSUMER, A);
    struct open *second = writer(PRODUCER, A);
    end(reader(PRODUCER, A), OUTCOME_READ);
    end(first, OUTCOME_WROTE);
    assert_waits(outsider, "is writing");
    end(second, OUTCOME_NOTHING);
    assert_mirrored("READING\t1\t");

    end(writer(CONSUMER, A), OUTCOME_REMOVED);
    end(outsider, OUTCOME_READ);
    assert_int_equal(reader(CONSUMER, A)->answer.verdict, VERDICT_GRANTED_ABSENT);
}

TEST(lockstep_gives_each_version_once_to_each_reader)
{
    world->readers = 2;
    end(writer(PRODUCER, A), OUTCOME_WROTE);
    end(reader(PRODUCER, A), OUTCOME_READ);
    struct open *producer = writer(PRODUCER, A);
    end(reader(CONSUMER, A), OUTCOME_READ);
    struct open *again = reader(CONSUMER, A);
    assert_waits(again, "has read its latest version, 1");
    assert_int_equal(producer->stage, WAITING);
    end(reader(THIRD, A), OUTCOME_READ);
    end(producer, OUTCOME_WROTE);
    assert_holds(again);
}

TEST(a_probe_is_neither_a_read_nor_a_version)
{
    world->readers = 1;
    end(writer(PRODUCER, A), OUTCOME_WROTE);
    struct open *producer = writer(PRODUCER, A);
    end(reader(CONSUMER, A), OUTCOME_NOTHING);
    end(begin(world_prepare(world, CONSUMER, A, CLAIM_PEEK)), OUTCOME_READ);
    assert_waits(producer, "0 of its 1 readers");
    end(reader(CONSUMER, A), OUTCOME_READ);
    end(producer, OUTCOME_NOTHING);
    assert_waits(reader(CONSUMER, A), "latest version, 1");
    assert_holds(writer(PRODUCER, A));
}

TEST(lockstep_does_not_wait_for_readers_of_a_name_that_is_gone)
{
    world->readers = 1;
    end(writer(PRODUCER, A), OUTCOME_WROTE);
    world->exists[A] = false;
    assert_holds(writer(PRODUCER, A));
}

TEST(an_input_file_is_not_in_lockstep)
{
    world->readers = 1;
    world->exists[A] = true;
    end(reader(CONSUMER, A), OUTCOME_READ);
    assert_holds(reader(CONSUMER, A));
}

TEST(a_file_emptied_for_rewriting_is_not_read)
{
    end(writer(PRODUCER, A), OUTCOME_EMPTIED);
    struct open *consumer = reader(CONSUMER, A);
    assert_waits(consumer, "emptied");
    end(writer(PRODUCER, A), OUTCOME_WROTE);
    assert_holds(consumer);
}

TEST(a_dead_producer_leaves_an_error_until_the_file_is_written_again)
{
    struct open *early = reader(CONSUMER, A);
    struct open *producer = writer(PRODUCER, A);
    struct open *sibling = writer(PRODUCER, A);
    die(producer);
    end(sibling, OUTCOME_WROTE);
    assert_int_equal(early->answer.status, -EIO);
    assert_says(early->text, "/run/a.h5 is incomplete: job1");
    assert_mirrored("\tincomplete\t/run/a.h5");

    end(writer(THIRD, A), OUTCOME_NOTHING);
    assert_int_equal(reader(CONSUMER, A)->stage, FAILED);
    end(writer(THIRD, A), OUTCOME_WROTE);
    assert_holds(reader(CONSUMER, A));
}

TEST(a_producer_that_dies_waiting_spoils_nothing)
{
    world->exists[A] = true;
    struct open *open = world_prepare(world, PRODUCER, A, CLAIM_WRITE);
    open_begin(open);
    die(open);
    assert_holds(reader(CONSUMER, A));
}

TEST(a_dead_consumer_frees_the_lock_but_has_not_read)
{
    world->readers = 1;
    end(writer(PRODUCER, A), OUTCOME_WROTE);
    struct open *consumer = reader(CONSUMER, A);
    struct open *producer = writer(PRODUCER, A);
    die(consumer);
    assert_waits(producer, "0 of its 1 readers");
    end(reader(THIRD, A), OUTCOME_READ);
    assert_holds(producer);
}

static void assert_names_both(const struct open *open, int error)
{
    assert_int_equal(open->answer.status, error);
    assert_says(open->text, world_paths[A]);
    assert_says(open->text, world_paths[B]);
}

TEST(a_deadlock_fails_both_programs_and_names_both_files)
{
    writer(PRODUCER, A);
    writer(CONSUMER, B);
    struct open *bystander = reader(THIRD, A);
    struct open *one = reader(PRODUCER, B);
    struct open *other = reader(CONSUMER, A);
    world_run(world, 2);
    assert_names_both(one, -EDEADLK);
    assert_names_both(other, -EDEADLK);
    assert_waits(bystander, "is writing");
}

TEST(waiting_for_each_others_unwritten_files_times_out_naming_both)
{
    struct open *one = reader(PRODUCER, B);
    world_run(world, 100);
    struct open *other = reader(CONSUMER, A);
    world_run(world, 3499);
    assert_int_equal(one->stage, WAITING);
    world_run(world, 102);
    assert_names_both(one, -ETIMEDOUT);
    assert_names_both(other, -ETIMEDOUT);
}

TEST(a_circle_through_ranks_that_can_go_on_is_no_deadlock)
{
    struct open *opens[4];
    for (int i = 0; i < 4; i++) {
        opens[i] = world_prepare(world, 1 + i % 2, i == 0 || i == 3 ? A : B, CLAIM_WRITE);
        opens[i]->terms.program.whole = false;
        opens[i]->terms.program.rank = i / 2;
        begin(opens[i]);
    }
    world_run(world, 10);
    end(opens[0], OUTCOME_WROTE);
    assert_holds(opens[3]);
}

TEST(a_reader_passes_a_writer_rather_than_deadlock)
{
    world->exists[A] = true;
    reader(CONSUMER, A);
    writer(PRODUCER, B);
    writer(THIRD, A);
    struct open *consumer = reader(CONSUMER, B);
    struct open *queued = reader(PRODUCER, A);
    assert_waits(queued, "asked first");
    world_run(world, 2);
    assert_holds(queued);
    assert_waits(consumer, "is writing");
}

TEST(the_state_file_goes_through_all_six_states)
{
    struct open *producer = writer(PRODUCER, A);
    assert_mirrored("WRITING\t0\t/run/a.h5\twrite:job1:1@n1\t-\n");
    end(producer, OUTCOME_WROTE);
    assert_mirrored("WRITE_DONE\t1\t/run/a.h5\t-\t-\n");
    struct open *consumer = reader(CONSUMER, A);
    producer = writer(PRODUCER, A);
    assert_mirrored("READING\t1\t/run/a.h5\tread:job2:2@n1\twrite:job1:1@n1\n");
    die(producer);
    end(consumer, OUTCOME_READ);
    assert_mirrored("READ_DONE\t");
    notice(A, NOTICE_FLUSHING);
    assert_mirrored("FLUSHING\t");
    notice(A, NOTICE_FLUSHED);
    assert_mirrored("FLUSH_DONE\t");
    notice(A, NOTICE_REMOVED);
    world_run(world, 1);
    assert_null(strstr(world->state_file, world_paths[A]));
}

TEST(nobody_waits_for_a_flush)
{
    struct open *producer = writer(PRODUCER, A);
    notice(A, NOTICE_FLUSHING);
    end(producer, OUTCOME_WROTE);
    assert_mirrored("FLUSHING\t");
    end(reader(CONSUMER, A), OUTCOME_READ);
    assert_holds(writer(PRODUCER, A));
}

TEST(without_a_claim_there_is_no_state_file_and_no_timer)
{
    notice(A, NOTICE_FLUSHING);
    notice(A, NOTICE_FLUSHED);
    world_run(world, 10);
    assert_null(world->state_file);
    for (int i = 0; i < WORLD_SERVERS; i++)
        assert_true(isinf(world->nodes[i].due));
}

TEST(old_idle_locks_are_forgotten_but_not_an_abandoned_one)
{
    die(writer(PRODUCER, A));
    for (int i = 0; i < 30000; i++) {
        char path[32];
        snprintf(path, sizeof path, "/run/%d", i);
        workflow_notice(world->nodes[0].workflow, path, NOTICE_REPLACED, &(struct program){.job = THIRD});
        world_run(world, 1e-4);
    }
    world_run(world, 5);
    assert_null(strstr(world->state_file, "/run/0\t"));
    assert_says(world->state_file, "/run/29999\t");
    assert_int_equal(reader(CONSUMER, A)->stage, FAILED);
}

static void sleep_at(struct open *rank, int server, uint64_t gate)
{
    *rank = (struct open){.world = world, .server = server, .asked = true};
    assert_int_equal(workflow_gate_wait(open_workflow(rank), rank, rank, gate), 0);
    world_run(world, 10);
}

TEST(ranks_sleep_at_a_gate_until_it_opens_or_their_leader_dies)
{
    for (int dies = 0; dies < 2; dies++) {
        struct workflow *origin = world->nodes[1].workflow;
        struct open *ranks = world->opens;
        uint64_t gate;
        assert_int_equal(workflow_gate_shut(origin, world, &gate), 0);
        world->letters_sent = 0;
        for (int i = 0; i < 9; i++)
            sleep_at(&ranks[i], i % WORLD_SERVERS, gate);
        open_kill(&ranks[0]);
        for (int i = 1; i < 9; i++)
            assert_true(ranks[i].asked);

        if (dies)
            workflow_forget(origin, world, false);
        else
            workflow_gate_open(origin, world, gate);
        world_run(world, 0);
        assert_int_equal(world->letters_sent, 2 * (WORLD_SERVERS - 1));
        sleep_at(&ranks[9], 0, gate);
        sleep_at(&ranks[10], 1, gate);
        for (int i = 1; i <= 10; i++)
            assert_false(ranks[i].asked);
    }
}

TEST(malformed_messages_and_foreign_claims_are_refused)
{
    struct open *open = writer(PRODUCER, A);
    assert_int_equal(workflow_release(open_workflow(open), world, open->claim, OUTCOME_WROTE), -ENOENT);
    char bytes[512];
    memset(bytes, 0x7f, sizeof bytes);
    for (size_t length = 0; length <= sizeof bytes; length++)
        assert_int_equal(workflow_receive(open_workflow(open), 0, bytes, length), -EPROTO);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_reader_that_starts_first_gets_the_file_at_the_close),
        CASE(a_file_that_appears_by_other_means_is_found_within_a_second),
        CASE(a_rename_wakes_the_readers_of_the_new_name),
        CASE(a_reader_outside_the_pattern_waits_for_a_writer_but_not_for_a_file),
        CASE(neither_readers_nor_writers_starve),
        CASE(no_program_waits_for_itself),
        CASE(lockstep_gives_each_version_once_to_each_reader),
        CASE(a_probe_is_neither_a_read_nor_a_version),
        CASE(lockstep_does_not_wait_for_readers_of_a_name_that_is_gone),
        CASE(an_input_file_is_not_in_lockstep),
        CASE(a_file_emptied_for_rewriting_is_not_read),
        CASE(a_dead_producer_leaves_an_error_until_the_file_is_written_again),
        CASE(a_producer_that_dies_waiting_spoils_nothing),
        CASE(a_dead_consumer_frees_the_lock_but_has_not_read),
        CASE(a_deadlock_fails_both_programs_and_names_both_files),
        CASE(waiting_for_each_others_unwritten_files_times_out_naming_both),
        CASE(a_circle_through_ranks_that_can_go_on_is_no_deadlock),
        CASE(a_reader_passes_a_writer_rather_than_deadlock),
        CASE(the_state_file_goes_through_all_six_states),
        CASE(nobody_waits_for_a_flush),
        CASE(without_a_claim_there_is_no_state_file_and_no_timer),
        CASE(old_idle_locks_are_forgotten_but_not_an_abandoned_one),
        CASE(ranks_sleep_at_a_gate_until_it_opens_or_their_leader_dies),
        CASE(malformed_messages_and_foreign_claims_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
