#include "common/kept.h"
#include "recovery/kept_files.h"

#include <fcntl.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

static char folder[PATH_MAX];
static struct kept_place place = {folder, 0, KEPT_FORMAT};

static int enter_folder(void **state)
{
    char pattern[] = "/tmp/kept-XXXXXX";
    place.run = (uint64_t)getpid();
    (void)state;
    return mkdtemp(pattern) && realpath(pattern, folder) ? chdir(folder) : -1;
}

/* Fails if anything is left behind. */
static int leave_folder(void **state)
{
    (void)state;
    return rmdir(folder);
}

static char hidden[PATH_MAX];

/* The file has `id` bytes. */
static void keep_for(const char *path, uint64_t id, struct kept_terms terms)
{
    char whole[PATH_MAX];
    struct stat file = {0};
    struct stat state = {0};
    int fd = creat(path, 0600);
    assert_int_equal(write(fd, "12345678", id), id);
    assert_true(realpath(path, whole) && fstat(fd, &file) == 0 && stat(folder, &state) == 0);
    assert_true(kept_choose(&(struct kept_search){place, id, whole, file.st_dev, file.st_dev == state.st_dev},
                            0, hidden));
    assert_int_equal(kept_note(place, id, whole, "/a/place/that/did/not/take/it", &terms), 0);
    assert_int_equal(kept_note(place, id, whole, hidden, &terms), 0);
    assert_int_equal(kept_link(fd, hidden), 0);
    close(fd);
}

static void keep(const char *path, uint64_t id)
{
    keep_for(path, id, (struct kept_terms){0});
}

static void take(const char *path, off_t size)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_size, size);
    assert_int_equal(unlink(path), 0);
}

static void kept_files_go_when_their_successors_have_arrived(void **state)
{
    (void)state;
    keep("a", 1);
    keep("b", 2);
    take("a", 1);
    take("b", 2);
    kept_unlink(hidden);
    kept_remove_notes(place, 2);
    kept_resolve(folder, place.run, SUCCESSORS_ARRIVED);
}

static void without_a_closed_file_it_comes_back_unless_its_path_is_taken(void **state)
{
    (void)state;
    keep("a", 1);
    take("a", 1);
    kept_resolve(folder, place.run, SUCCESSORS_UNSEEN);
    take("a.previous", 1);

    keep("a", 2);
    take("a", 2);
    close(creat("a", 0600));
    kept_resolve(folder, place.run, SUCCESSORS_UNSEEN);
    take("a", 0);
    assert_int_equal(access("a.previous", F_OK), -1);
}

static void kept_file_comes_back_even_if_its_folder_was_removed(void **state)
{
    (void)state;
    assert_int_equal(mkdir("step", 0700), 0);
    keep("step/a", 3);
    take("step/a", 3);
    assert_int_equal(rmdir("step"), 0);
    kept_resolve(folder, place.run, SUCCESSORS_LOST);
    take("step/a.previous", 3);
    assert_int_equal(rmdir("step"), 0);
}

static void coming_back_overwrites_nothing(void **state)
{
    (void)state;
    keep("a", 3);
    take("a", 3);
    close(creat("a.previous", 0600));
    kept_resolve(folder, place.run, SUCCESSORS_LOST);
    take("a.previous", 0);
    take("a.previous.2", 3);
}

static void file_that_was_never_deleted_gets_no_twin(void **state)
{
    (void)state;
    keep("a", 3);
    kept_resolve(folder, place.run, SUCCESSORS_LOST);
    take("a", 3);
}

static void file_on_another_file_system_is_kept_there(void **state)
{
    char top[] = "/dev/shm/kept-XXXXXX";
    char path[PATH_MAX];
    (void)state;
    if (!mkdtemp(top))
        skip();
    snprintf(path, sizeof path, "%s/a", top);
    keep(path, 5);
    take(path, 5);
    assert_int_equal(rmdir(top), 0);
    kept_resolve(folder, place.run, SUCCESSORS_LOST);
    snprintf(path, sizeof path, "%s/a.previous", top);
    take(path, 5);
    assert_int_equal(rmdir(top), 0);
}

static void only_the_last_round_that_has_landed_comes_back(void **state)
{
    const char *const paths[] = {"older", "landed", "landing", "elsewhere"};
    const struct kept_terms terms[] = {{7, 0, 1, 0, 0}, {7, 1, 2, 0, 0}, {7, 3, 3, 0, 0}, {8, 2, 2, 0, 0}};

    (void)state;
    for (int i = 0; i < 4; i++) {
        keep_for(paths[i], i + 1, terms[i]);
        take(paths[i], i + 1);
    }
    assert_int_equal(kept_note_landed(place, 7, 1), 0);
    assert_int_equal(kept_note_landed(place, 7, 2), 0);
    kept_resolve(folder, place.run, SUCCESSORS_LOST);
    take("landed.previous", 2);
}

static void of_two_versions_of_one_path_the_older_gets_the_first_name(void **state)
{
    (void)state;
    for (int id = 1; id <= 3; id++) {
        keep_for("a", id, (struct kept_terms){.mtime_ns = -id});
        take("a", id);
    }
    kept_resolve(folder, place.run, SUCCESSORS_LOST);
    take("a.previous", 3);
    take("a.previous.2", 2);
    take("a.previous.3", 1);
}

static void an_unfinished_file_never_comes_back(void **state)
{
    char path[PATH_MAX + 8];

    (void)state;
    snprintf(path, sizeof path, "%s/a", folder);
    assert_true(kept_choose(&(struct kept_search){place, 1, path, 0, true}, 0, hidden));
    assert_int_equal(kept_note(place, 1, path, hidden, &(struct kept_terms){0}), 0);
    assert_int_equal(close(kept_open_unfinished(hidden, true, 0600)), 0);
    kept_resolve(folder, place.run, SUCCESSORS_LOST);
    assert_int_equal(access("a.previous", F_OK), -1);
}

static void notes_of_format_1_bring_their_file_back(void **state)
{
    const struct kept_place old = {folder, place.run, 1};
    char path[PATH_MAX + 8];

    (void)state;
    keep("a", 3);
    take("a", 3);
    kept_remove_notes(place, 3);
    snprintf(path, sizeof path, "%s/a", folder);
    assert_int_equal(kept_write_note(old, 3, "was", path), 0);
    assert_int_equal(kept_write_note(old, 3, "file", hidden), 0);
    kept_resolve(folder, place.run, SUCCESSORS_LOST);
    take("a.previous", 3);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_folder, leave_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(kept_files_go_when_their_successors_have_arrived),
        TEST(without_a_closed_file_it_comes_back_unless_its_path_is_taken),
        TEST(kept_file_comes_back_even_if_its_folder_was_removed),
        TEST(only_the_last_round_that_has_landed_comes_back),
        TEST(of_two_versions_of_one_path_the_older_gets_the_first_name),
        TEST(an_unfinished_file_never_comes_back),
        TEST(notes_of_format_1_bring_their_file_back),
        TEST(coming_back_overwrites_nothing),
        TEST(file_that_was_never_deleted_gets_no_twin),
        TEST(file_on_another_file_system_is_kept_there),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
