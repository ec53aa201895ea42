/* File keys, marks and instance folders. */
#include "common/file_key.h"
#include "common/instance.h"
#include "common/mark.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cmocka.h>

static char folder[PATH_MAX];
static bool without_attributes;
static const struct mark sample = {.run = UINT64_MAX, .file = 7, .instance = "job 12"};

/* These three stand in for libc's, to play a file system without extended attributes. */
static long unsupported(void)
{
    errno = ENOTSUP;
    return -1;
}

ssize_t fgetxattr(int fd, const char *name, void *value, size_t size)
{
    return without_attributes ? unsupported() : syscall(SYS_fgetxattr, fd, name, value, size);
}

int fsetxattr(int fd, const char *name, const void *value, size_t size, int flags)
{
    return (int)(without_attributes ? unsupported() : syscall(SYS_fsetxattr, fd, name, value, size, flags));
}

int fremovexattr(int fd, const char *name)
{
    return (int)(without_attributes ? unsupported() : syscall(SYS_fremovexattr, fd, name));
}

static int enter_folder(void **state)
{
    char pattern[] = "/tmp/identity-XXXXXX";
    (void)state;
    without_attributes = false;
    return mkdtemp(pattern) && realpath(pattern, folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int leave_folder(void **state)
{
    (void)state;
    return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static int create(const char *name, mode_t permissions)
{
    int fd = open(name, O_RDWR | O_CREAT | O_EXCL, permissions);
    assert_true(fd >= 0);
    return fd;
}

static struct file_key key_and_close(int fd)
{
    struct file_key key;
    assert_int_equal(file_describe(fd, &key, NULL), 0);
    close(fd);
    return key;
}

static void key_follows_the_file_and_not_its_name(void **state)
{
    (void)state;
    struct file_key first = key_and_close(create("a", 0600));
    assert_int_equal(rename("a", "b"), 0);
    struct file_key renamed = key_and_close(open("b", O_PATH));
    assert_true(file_key_equal(&first, &renamed));

    assert_int_equal(unlink("b"), 0);
    usleep(20000); /* For file systems that offer only a birth time. */
    struct file_key next = key_and_close(create("b", 0600));
    assert_false(file_key_equal(&first, &next));
}

static void homes_are_even_for_strided_inodes(void **state)
{
    int files[8] = {0};
    (void)state;
    for (uint64_t i = 0; i < 8000; i++)
        files[file_key_home(&(struct file_key){1, i * 64, 0}, 8)]++;
    for (int i = 0; i < 8; i++)
        assert_in_range(files[i], 850, 1150);
}

static void path_tells_a_deleted_file_from_one_so_named(void **state)
{
    char path[PATH_MAX];
    int fd = create("a (deleted)", 0600);
    (void)state;
    assert_int_equal(file_current_path(fd, path), 0);
    assert_string_equal(strrchr(path, '/'), "/a (deleted)");
    assert_int_equal(unlink(path), 0);
    assert_int_equal(file_current_path(fd, path), -ENOENT);
    assert_string_equal(strrchr(path, '/'), "/a (deleted)");
    close(fd);
}

static void mark_and_unmark(int fd)
{
    struct mark mark;
    assert_int_equal(mark_read(fd, &mark), -ENODATA);
    assert_int_equal(mark_set(fd, &sample, NULL), 0);
    assert_int_equal(mark_set(fd, &sample, NULL), -EEXIST);
    assert_int_equal(mark_read(fd, &mark), 0);
    assert_memory_equal(&mark, &sample, sizeof mark);
    assert_int_equal(mark_remove(fd, NULL), 0);
    assert_int_equal(mark_remove(fd, NULL), 0);
    assert_int_equal(mark_read(fd, &mark), -ENODATA);
    close(fd);
}

static void read_only_file_is_marked_and_reopened_and_stays_read_only(void **state)
{
    struct stat status;
    (void)state;
    mark_and_unmark(create("a", 0400));
    int fd = open("a", O_PATH);
    assert_int_equal(close(file_reopen(fd, O_WRONLY)), 0);
    mark_and_unmark(fd);
    assert_int_equal(stat("a", &status), 0);
    assert_int_equal(status.st_mode & 0777, 0400);
}

static void sidecar_serves_even_the_longest_name(void **state)
{
    char name[NAME_MAX + 1] = "";
    (void)state;
    without_attributes = true;
    mark_and_unmark(create(memset(name, 'n', NAME_MAX), 0600));
}

static void sidecar_left_behind_does_not_mark_the_next_file(void **state)
{
    (void)state;
    without_attributes = true;
    int old = create("a", 0600);
    assert_int_equal(mark_set(old, &sample, NULL), 0);
    assert_int_equal(access(".a.univistor", F_OK), 0);
    assert_int_equal(rename("a", "b"), 0);
    mark_and_unmark(create("a", 0600));

    assert_int_equal(mark_set(old, &sample, NULL), 0);
    assert_int_equal(rename("b", "c"), 0);
    assert_int_equal(mark_remove(old, "b"), 0);
    assert_int_equal(access(".b.univistor", F_OK), -1);
    close(old);
}

static void only_versions_1_and_2_parse(void **state)
{
    static const struct mark parsed = {.run = 255, .file = 42, .instance = "a?"};
    const char *refused[] = {"",        "3 1 1 1 0 x", "2 1 1 x", "2 1 1 1 3 x",
                             "0 1 1 x", "1 1 1",       "1  1 x",  "1 10000000000000000 1 x",
                             "1 g 1 x"};
    struct mark mark;
    (void)state;
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++)
        assert_int_equal(mark_parse(refused[i], strlen(refused[i]), &mark), -ERR_LATER_FORMAT);
    assert_int_equal(mark_parse("1 ff 2a a\033", 10, &mark), 0);
    assert_memory_equal(&mark, &parsed, sizeof mark);
}

static void folder_that_others_can_enter_is_passed_over(void **state)
{
    struct settings settings = {.run_dir = ".", .instance = "x"};
    char taken[PATH_MAX];
    char path[PATH_MAX];
    (void)state;
    assert_int_equal(instance_folder(&settings, false, taken), -ENOENT);
    assert_int_equal(instance_folder(&settings, true, taken), 0);
    assert_int_equal(chmod(taken, 0777), 0);
    assert_int_equal(instance_folder(&settings, true, path), 0);
    assert_non_null(strstr(path, "~1-x"));
    assert_true(instance_folder_name_is_ours(taken + 2) && instance_folder_name_is_ours(path + 2));
    assert_false(instance_folder_name_is_ours("univistor-x"));

    assert_int_equal(rmdir(taken), 0);
    assert_int_equal(instance_folder(&settings, true, path), 0);
    assert_non_null(strstr(path, "~1-x"));
}

static void socket_works_in_a_folder_with_a_long_name(void **state)
{
    char name[200] = "";
    int pid = 0;
    (void)state;
    assert_int_equal(mkdir(memset(name, 'n', sizeof name - 1), 0700), 0);
    assert_int_equal(instance_connect(name, 0), -ENOENT);
    close(instance_listen(name, 0));
    assert_int_equal(instance_connect(name, 0), -ECONNREFUSED);
    int listener = instance_listen(name, 0);
    int client = instance_connect(name, 0);
    assert_true(socket_peer_is_us(client, &pid));
    assert_int_equal(pid, getpid());
    close(client);
    close(listener);
}

static void only_some_mount_options_keep_locks_local(void **state)
{
    (void)state;
    assert_false(options_keep_locks_local(",rw,checksum,flock,lazystatfs,lruresize,nolock,user_xattr,"));
    assert_true(options_keep_locks_local(",rw,checksum,localflock,lazystatfs,"));
    assert_false(options_keep_locks_local(",rw,vers=4.2,hard,local_lock=none,"));
    assert_true(options_keep_locks_local(",rw,vers=3,hard,nolock,local_lock=all,"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_folder, leave_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(key_follows_the_file_and_not_its_name),
        TEST(homes_are_even_for_strided_inodes),
        TEST(path_tells_a_deleted_file_from_one_so_named),
        TEST(read_only_file_is_marked_and_reopened_and_stays_read_only),
        TEST(sidecar_serves_even_the_longest_name),
        TEST(sidecar_left_behind_does_not_mark_the_next_file),
        TEST(only_some_mount_options_keep_locks_local),
        TEST(only_versions_1_and_2_parse),
        TEST(folder_that_others_can_enter_is_passed_over),
        TEST(socket_works_in_a_folder_with_a_long_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
