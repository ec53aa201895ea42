/* `layout_choose` against the stand-in for liblustreapi, which this program links. */
#include "flush/striping/layout.h"
#include "flush/striping/lustre.h"
#include "flush/striping/lustre_detect.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cmocka.h>

static const struct settings settings = {.stripe_alpha = 8, .stripe_max_size = GIB, .stripe_max_count = 2000};
static char path[64];
static int file;

static int make_file(void **state)
{
    (void)state;
    unsetenv("TEST_LUSTRE_MAX_COUNT");
    unsetenv("TEST_LUSTRE_REFUSE");
    unsetenv("TEST_LUSTRE_COMPOSITE");
    snprintf(path, sizeof path, "lustre_test.%d", (int)getpid());
    file = mknod(path, S_IFREG | 0600, 0) == 0 ? open(path, O_RDONLY) : -1;
    return file < 0;
}

static int remove_file(void **state)
{
    (void)state;
    unlink(path);
    return close(file);
}

static void assert_chosen(uint64_t size, const struct stripe_hints *hints, uint64_t unit, uint32_t osts)
{
    struct flush_plan plan = layout_choose(file, size, 2, hints, &settings);
    assert_int_equal(plan.unit, unit);
    assert_int_equal(plan.osts, osts);
}

static void only_usable_osts_are_planned_for(void **state)
{
    (void)state;
    assert_chosen(6 * GIB, NULL, GIB, 6);
}

static void the_flush_follows_a_clamped_count(void **state)
{
    (void)state;
    setenv("TEST_LUSTRE_MAX_COUNT", "4", 1);
    assert_chosen(6 * GIB, NULL, GIB, 4);
}

static void a_layout_is_set_once(void **state)
{
    (void)state;
    assert_chosen(12 * MIB, NULL, 2 * MIB, 6);
    assert_chosen(6 * GIB, NULL, 2 * MIB, 6);
    assert_int_equal(lustre_set_stripes(file, (struct stripe_plan){MIB, 1}, -1), -EEXIST);
}

static void a_file_that_was_opened_for_writing_keeps_the_default(void **state)
{
    (void)state;
    int writer = open(path, O_WRONLY);
    assert_chosen(6 * GIB, NULL, MIB, 1);
    close(writer);
}

static void a_refusal_leaves_the_default(void **state)
{
    setenv("TEST_LUSTRE_REFUSE", *state, 1);
    assert_chosen(6 * GIB, NULL, MIB, 1);
}

static void a_composite_layout_is_flushed_by_its_largest_part(void **state)
{
    (void)state;
    setenv("TEST_LUSTRE_COMPOSITE", "1", 1);
    close(open(path, O_WRONLY));
    assert_chosen(4 * KIB, NULL, 64 * KIB, 1);
    assert_chosen(80 * MIB, NULL, MIB, 2);
    assert_chosen(GIB, NULL, 4 * MIB, 4);
}

static void hints_reach_lustre_through_a_rename(void **state)
{
    (void)state;
    char renamed[sizeof path + 8];
    snprintf(renamed, sizeof renamed, "%s.new", path);
    assert_int_equal(rename(path, renamed), 0);
    assert_chosen(GIB, &(struct stripe_hints){3 * MIB, 5, 1}, 3 * MIB, 5);
    assert_int_equal(access(path, F_OK), -1);
    assert_int_equal(rename(renamed, path), 0);

    char text[64] = "";
    assert_true(fgetxattr(file, "user.stand_in.layout", text, sizeof text - 1) > 0);
    assert_string_equal(text, "3145728 5 1");
}

static void an_empty_file_gets_the_default(void **state)
{
    (void)state;
    setenv("TEST_LUSTRE_COMPOSITE", "1", 1);
    assert_chosen(0, NULL, 4 * MIB, 4);
}

static bool folder_can_stand_in(void)
{
    make_file(NULL);
    bool can = layout_is_settable(file) && fsetxattr(file, "user.probe", "", 0, 0) == 0;
    remove_file(NULL);
    return can;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_file, remove_file)

int main(void)
{
    if (!folder_can_stand_in()) {
        puts("The stand-in needs a disk file system with extended attributes.");
        return 77;
    }
    /* For all tests, since the count is remembered. */
    setenv("TEST_LUSTRE_OSTS", "uu-uf-iruuu", 1);
    const struct CMUnitTest tests[] = {
        TEST(only_usable_osts_are_planned_for),
        TEST(the_flush_follows_a_clamped_count),
        TEST(a_layout_is_set_once),
        TEST(a_file_that_was_opened_for_writing_keeps_the_default),
        cmocka_unit_test_prestate_setup_teardown(a_refusal_leaves_the_default, make_file, remove_file,
                                                 "silently"),
        cmocka_unit_test_prestate_setup_teardown(a_refusal_leaves_the_default, make_file, remove_file,
                                                 "loudly"),
        TEST(a_composite_layout_is_flushed_by_its_largest_part),
        TEST(hints_reach_lustre_through_a_rename),
        TEST(an_empty_file_gets_the_default),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
