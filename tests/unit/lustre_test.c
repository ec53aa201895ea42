/* `layout_choose` against the stand-in for liblustreapi, which this program links. */
#include "common/file_system.h"
#include "flush/striping/layout.h"
#include "flush/striping/lustre.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cmocka.h>

#define PLAIN_UNIT (8 * MIB)
#define PROGRESSIVE "65536:65536:0:mdt 67108864:1048576:2:fast -1:4194304:3:big"

static struct settings settings;
static unsigned tests_begun;
static char path[64];
static int file;

static int make_file(void **state)
{
    (void)state;
    unsetenv("TEST_LUSTRE_MAX_COUNT");
    unsetenv("TEST_LUSTRE_REFUSE");
    unsetenv("TEST_LUSTRE_DEFAULT");
    unsetenv("TEST_LUSTRE_MIRRORS");
    settings = (struct settings){.stripe_alpha = 8, .stripe_max_size = GIB, .stripe_max_count = 2000};
    tests_begun++;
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
    char anywhere[256];

    /* Each test has a folder name of its own, since a folder's default is remembered. */
    memset(anywhere, '/', tests_begun + 1);
    anywhere[0] = '.';
    memcpy(anywhere + tests_begun + 1, "f", sizeof "f");
    const struct flush_plan plan =
        layout_choose(file, &(struct layout_request){anywhere, size, 2, hints, &settings});
    assert_int_equal(plan.unit, unit);
    assert_int_equal(plan.osts, osts);
}

static void assert_layout(const char *expected)
{
    char text[64] = "";

    (void)fgetxattr(file, "user.stand_in.layout", text, sizeof text - 1);
    assert_string_equal(text, expected);
}

static void only_usable_osts_are_planned_for(void **state)
{
    (void)state;
    assert_chosen(6 * GIB, NULL, GIB, 6);
}

static void the_flush_follows_a_clamped_count_and_the_next_plan_does_with_it(void **state)
{
    (void)state;
    setenv("TEST_LUSTRE_MAX_COUNT", "4", 1);
    assert_chosen(6 * GIB, NULL, GIB, 4);
    remove_file(NULL);
    make_file(NULL);
    assert_chosen(12 * MIB, NULL, 3 * MIB, 4);
}

static void a_layout_is_set_once(void **state)
{
    (void)state;
    assert_chosen(12 * MIB, NULL, 2 * MIB, 6);
    assert_chosen(6 * GIB, NULL, 2 * MIB, 6);
    assert_int_equal(lustre_set_stripes(file, (struct stripe_plan){MIB, 1}, -1, ""), -EEXIST);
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
    setenv("TEST_LUSTRE_DEFAULT", PROGRESSIVE, 1);
    close(open(path, O_WRONLY));
    assert_chosen(80 * MIB, NULL, MIB, 2);
    assert_chosen(GIB, NULL, 4 * MIB, 3);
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
    assert_layout("3145728 5 1");
}

static void a_large_file_is_planned_over_the_pool_of_the_last_component(void **state)
{
    (void)state;
    setenv("TEST_LUSTRE_DEFAULT", PROGRESSIVE, 1);
    assert_chosen(2 * GIB, NULL, 512 * MIB, 4);
    assert_layout("536870912 4 -1 big");
}

static void hints_for_a_small_file_stay_in_the_pool_for_small_files(void **state)
{
    (void)state;
    setenv("TEST_LUSTRE_DEFAULT", PROGRESSIVE, 1);
    assert_chosen(KIB, &(struct stripe_hints){MIB, 2, -1}, MIB, 2);
    assert_layout("1048576 2 -1 fast");
}

static void a_file_that_may_outgrow_its_component_keeps_the_default(void **state)
{
    (void)state;
    setenv("TEST_LUSTRE_DEFAULT", PROGRESSIVE, 1);
    assert_chosen(0, NULL, PLAIN_UNIT, 0);
    assert_chosen(4 * KIB, NULL, PLAIN_UNIT, 0);
    assert_layout("");
    assert_chosen(32 * MIB, NULL, MIB, 2);
    assert_layout("default");
}

static void a_layout_that_extends_itself_stays(void **state)
{
    (void)state;
    setenv("TEST_LUSTRE_DEFAULT", "67108864:2097152:2:fast -1:65536:0:extension", 1);
    assert_chosen(6 * GIB, NULL, 2 * MIB, 2);
    assert_layout("default");
}

static void mirrors_stay(void **state)
{
    (void)state;
    setenv("TEST_LUSTRE_MIRRORS", "2", 1);
    assert_chosen(6 * GIB, NULL, MIB, 1);
    assert_layout("default");
}

static void a_small_file_gets_one_stripe_where_the_default_is_wide(void **state)
{
    (void)state;
    setenv("TEST_LUSTRE_DEFAULT", "-1:1048576:-1:big", 1);
    assert_chosen(4 * KIB, NULL, MIB, 1);
    assert_layout("1048576 1 -1 big");
}

static void with_striping_off_the_site_decides_and_the_flush_follows(void **state)
{
    (void)state;
    setenv("TEST_LUSTRE_DEFAULT", "-1:2097152:-1:big", 1);
    settings.striping = STRIPING_OFF;
    assert_chosen(6 * GIB, &(struct stripe_hints){MIB, 2, -1}, 2 * MIB, 4);
    assert_layout("default");
}

static void the_users_pool_wins(void **state)
{
    (void)state;
    setenv("TEST_LUSTRE_DEFAULT", PROGRESSIVE, 1);
    snprintf(settings.stripe_pool, sizeof settings.stripe_pool, "fast");
    assert_chosen(GIB, NULL, 512 * MIB, 2);
    assert_layout("536870912 2 -1 fast");
}

static void a_pool_that_is_not_there_leaves_the_default(void **state)
{
    (void)state;
    snprintf(settings.stripe_pool, sizeof settings.stripe_pool, "nowhere");
    assert_chosen(GIB, NULL, MIB, 1);
    assert_layout("default");
}

static bool folder_can_stand_in(void)
{
    make_file(NULL);
    bool can = traits_of(file).is_lustre && fsetxattr(file, "user.probe", "", 0, 0) == 0;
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
    setenv("TEST_LUSTRE_POOLS", "ff-bb-bbbbb", 1);
    const struct CMUnitTest tests[] = {
        TEST(only_usable_osts_are_planned_for),
        TEST(a_layout_is_set_once),
        TEST(a_file_that_was_opened_for_writing_keeps_the_default),
        cmocka_unit_test_prestate_setup_teardown(a_refusal_leaves_the_default, make_file, remove_file,
                                                 "silently"),
        cmocka_unit_test_prestate_setup_teardown(a_refusal_leaves_the_default, make_file, remove_file,
                                                 "loudly"),
        TEST(a_composite_layout_is_flushed_by_its_largest_part),
        TEST(hints_reach_lustre_through_a_rename),
        TEST(a_large_file_is_planned_over_the_pool_of_the_last_component),
        TEST(hints_for_a_small_file_stay_in_the_pool_for_small_files),
        TEST(a_file_that_may_outgrow_its_component_keeps_the_default),
        TEST(a_layout_that_extends_itself_stays),
        TEST(mirrors_stay),
        TEST(a_small_file_gets_one_stripe_where_the_default_is_wide),
        TEST(with_striping_off_the_site_decides_and_the_flush_follows),
        TEST(the_users_pool_wins),
        TEST(a_pool_that_is_not_there_leaves_the_default),
        TEST(the_flush_follows_a_clamped_count_and_the_next_plan_does_with_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
