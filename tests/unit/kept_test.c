#include "common/kept.h"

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
static struct kept_place place = {folder, 0};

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

static void keep(const char *path, uint64_t id)
{
    char whole[PATH_MAX];
    struct stat file = {0};
    struct stat state = {0};
    int fd = creat(path, 0600);
    assert_int_equal(write(fd, "12345678", id), id);
    assert_true(realpath(path, whole) && fstat(fd, &file) == 0 && stat(folder, &state) == 0);
    assert_true(kept_choose(place, id, whole, file.st_dev, file.st_dev == state.st_dev, 0, hidden));
    assert_int_equal(kept_note(place, id, whole, "/a/place/that/did/not/take/it"), 0);
    assert_int_equal(kept_note(place, id, whole, hidden), 0);
    assert_int_equal(kept_link(fd, hidden), 0);
    close(fd);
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
    kept_resolve(folder, place.run, true);
}

static void kept_file_comes_back_even_if_its_folder_was_removed(void **state)
{
    (void)state;
    assert_int_equal(mkdir("step", 0700), 0);
    keep("step/a", 3);
    take("step/a", 3);
    assert_int_equal(rmdir("step"), 0);
    kept_resolve(folder, place.run, false);
    take("step/a.previous", 3);
    assert_int_equal(rmdir("step"), 0);
}

static void coming_back_overwrites_nothing(void **state)
{
    (void)state;
    keep("a", 3);
    take("a", 3);
    close(creat("a.previous", 0600));
    kept_resolve(folder, place.run, false);
    take("a.previous", 0);
    take("a.previous.2", 3);
}

static void file_that_was_never_deleted_gets_no_twin(void **state)
{
    (void)state;
    keep("a", 3);
    kept_resolve(folder, place.run, false);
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
    kept_resolve(folder, place.run, false);
    snprintf(path, sizeof path, "%s/a.previous", top);
    take(path, 5);
    assert_int_equal(rmdir(top), 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_folder, leave_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(kept_files_go_when_their_successors_have_arrived),
        TEST(kept_file_comes_back_even_if_its_folder_was_removed),
        TEST(coming_back_overwrites_nothing),
        TEST(file_that_was_never_deleted_gets_no_twin),
        TEST(file_on_another_file_system_is_kept_there),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
