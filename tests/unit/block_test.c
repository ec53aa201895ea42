#include "flush/block.h"

#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cmocka.h>

#define START (3 * FLUSH_ALIGNMENT)
#define END (START + MIB)

static struct flush_block block;
static char expected[END];
static int fd;

/* Runs of 1 to 20 bytes with gaps between them, and now and then a long one. Returns where the last ends. */
static uint64_t add_runs(void)
{
    struct range run = {.end = START};

    for (unsigned i = 0; run.end + 2000 < END; i++) {
        run.start = run.end + 1 + i % 13;
        run.end = run.start + (i % 501 == 0 ? 1000 : 1 + i % 20);
        memset(flush_block_at(&block, run), (int)(1 + i % 100), run.end - run.start);
        memset(expected + run.start, (int)(1 + i % 100), run.end - run.start);
        flush_block_add_run(&block, run);
    }
    flush_block_tidy(&block);
    return run.end;
}

static int make_file(void **state)
{
    char path[] = "/dev/shm/block-XXXXXX";

    (void)state;
    block = (struct flush_block){.range = {START, END}};
    flush_block_allocate(&block, MIB);
    memset(block.bytes, '?', MIB);
    memset(expected, 0, sizeof expected);
    fd = mkstemp(path);
    return fd < 0 ? -1 : unlink(path);
}

static int close_file(void **state)
{
    (void)state;
    flush_block_free(&block);
    return close(fd);
}

static void assert_file_is_expected(uint64_t size)
{
    static char found[END + 1];

    assert_int_equal(pread(fd, found, sizeof found, 0), size);
    assert_memory_equal(found, expected, size);
}

static void tiny_runs_leave_the_bytes_between_them_alone(void **state)
{
    (void)state;
    memset(expected, '~', sizeof expected);
    assert_int_equal(pwrite(fd, expected, END, 0), END);
    add_runs();
    assert_int_equal(flush_block_write(&block, fd, -1), 0);
    assert_file_is_expected(END);
}

static void tiny_runs_make_a_file_just_as_long_as_they_reach(void **state)
{
    const uint64_t size = add_runs();

    (void)state;
    assert_int_equal(flush_block_write(&block, fd, -1), 0);
    assert_file_is_expected(size);
}

static void tiny_runs_that_the_file_cannot_take_give_an_error(void **state)
{
    struct rlimit before;

    (void)state;
    add_runs();
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){END / 2, before.rlim_max});
    const int error = flush_block_write(&block, fd, -1);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_int_not_equal(error, 0);
}

static void shortcuts_are_written_from_where_they_lie_and_their_ends_from_the_block(void **state)
{
    static _Alignas(FLUSH_ALIGNMENT) char elsewhere[END];
    const struct range runs[] = {{START + 5, START + 300 * KIB + 7}, {START + 300 * KIB + 7, END - 100}};

    (void)state;
    for (size_t i = runs[0].start; i < runs[1].end; i++)
        expected[i] = elsewhere[i] = (char)(1 + i % 251);
    for (size_t i = 0; i < 2; i++) {
        const struct range run = runs[i];

        flush_block_add_run(&block, run);
        assert_true(range_is_empty(flush_block_add_shortcut(&block, run, elsewhere + run.start + 64)));
        const struct range pages = flush_block_add_shortcut(&block, run, elsewhere + run.start);
        assert_int_equal(pages.start, round_up(run.start, FLUSH_ALIGNMENT));
        assert_int_equal(pages.end, round_down(run.end, FLUSH_ALIGNMENT));
        memcpy(flush_block_at(&block, run), elsewhere + run.start, pages.start - run.start);
        memcpy(flush_block_at(&block, (struct range){pages.end, run.end}), elsewhere + pages.end,
               run.end - pages.end);
    }
    flush_block_tidy(&block);
    for (int direct = -1; direct <= fd; direct += fd + 1) {
        assert_int_equal(ftruncate(fd, 0), 0);
        assert_int_equal(flush_block_write(&block, fd, direct), 0);
        assert_file_is_expected(runs[1].end);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_file, close_file)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(tiny_runs_leave_the_bytes_between_them_alone),
        TEST(tiny_runs_make_a_file_just_as_long_as_they_reach),
        TEST(tiny_runs_that_the_file_cannot_take_give_an_error),
        TEST(shortcuts_are_written_from_where_they_lie_and_their_ends_from_the_block),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
