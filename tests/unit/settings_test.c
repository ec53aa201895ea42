#include "common/log.h"
#include "common/memory_limit.h"
#include "common/option_table.h"
#include "common/range.h"
#include "common/settings_file.h"
#include "common/value.h"

#include <errno.h>
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#define EACH(text, ...)                                                                                      \
    for (const char *const *text = (const char *const[]){__VA_ARGS__, NULL}; *(text); (text)++)

static struct settings settings;
static char home[64];

static int enter_empty_home(void **state)
{
    char report[16] = "";

    (void)state;
    snprintf(home, sizeof home, "/tmp/settings_test.XXXXXX");
    if (getenv("CMOCKA_MESSAGE_OUTPUT"))
        snprintf(report, sizeof report, "%s", getenv("CMOCKA_MESSAGE_OUTPUT"));
    clearenv();
    if (*report)
        setenv("CMOCKA_MESSAGE_OUTPUT", report, 1);
    return !mkdtemp(home) || chdir(home) || setenv("HOME", home, 1);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
    (void)status, (void)type, (void)position;
    return remove(path);
}

static int remove_home(void **state)
{
    (void)state;
    return chdir("/") || nftw(home, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void write_bytes(const char *path, const char *bytes, size_t length)
{
    FILE *file = fopen(path, "w");

    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, length, file), length);
    assert_int_equal(fclose(file), 0);
}

static void write_text(const char *path, const char *text)
{
    write_bytes(path, text, strlen(text));
}

static int load_with_file(const char *text)
{
    write_text("my.conf", text);
    setenv("UNIVISTOR_CONFIG", "my.conf", 1);
    return settings_load(&settings, false);
}

static void assert_refused(int error, const char *words)
{
    assert_int_equal(error, -EINVAL);

    const char *why = explanation(error);

    if (!strstr(why, words))
        fail_msg("'%s' lacks '%s'", why, words);
}

static void sizes_are_read_as_typed(void **state)
{
    uint64_t bytes = 0;

    (void)state;
    EACH (text, "2G", "2gb", "2 GiB", "2.0G", "2048m", "2147483648", "2147483648 bytes", ".001953125T") {
        assert_true(parse_size(*text, &bytes));
        assert_int_equal(bytes, 2 * GIB);
    }
    EACH (text, "", "G", "-1", "1,5G", "2GG", "1.5", "0x10", "1e3", "8192P", "99999999999999999999", "5%")
        assert_false(parse_size(*text, &bytes));
}

static void times_are_read_as_typed(void **state)
{
    double seconds = 0;

    (void)state;
    EACH (text, "90", "90s", "1.5 min", "1.5M", "90000ms", "0.025h") {
        assert_true(parse_seconds(*text, &seconds));
        assert_float_equal(seconds, 90, 1e-6);
    }
    EACH (text, "", "-1", "nan", "inf", "1:30", "soon", "9999999999999")
        assert_false(parse_seconds(*text, &seconds));
}

static void values_are_printed_short(void **state)
{
    (void)state;
    assert_string_equal(size_text(1023).text, "1023 B");
    assert_string_equal(size_text(MIB - 1).text, "1.0 MiB");
    assert_string_equal(size_text(12 * GIB).text, "12.0 GiB");
    assert_string_equal(size_text(UINT64_MAX).text, "16.0 EiB");
    assert_string_equal(duration_text(0.25).text, "0.25 s");
    assert_string_equal(duration_text(200).text, "3 min 20 s");
    assert_string_equal(duration_text(7500).text, "2 h 5 min");
}

static void every_default_is_valid_and_reads_back(void **state)
{
    (void)state;
    assert_int_equal(settings_load(&settings, false), 0);
    assert_string_equal(settings.instance, "default");
    assert_non_null(strstr(settings.state_dir, home));
    assert_in_range(settings.dram_size, 1, memory_limit() / 4);
    for (const struct option_row *option = option_table; option->name; option++) {
        setting_TEXT first;
        setting_TEXT second;

        assert_int_equal(settings_set(&settings, option->name, option->fallback, SOURCE_FLAG), 0);
        option_format(&settings, option, first);
        assert_int_equal(settings_set(&settings, option->name, first, SOURCE_FLAG), 0);
        option_format(&settings, option, second);
        assert_string_equal(first, second);
    }
}

static void flag_beats_environment_beats_file(void **state)
{
    (void)state;
    setenv("UNIVISTOR_TIER", "BB", 1);
    setenv("UNIVISTOR_FLUSH", "manual", 1);
    setenv("UNIVISTOR_CONSISTENCY", "", 1);
    assert_int_equal(load_with_file("tier = ssd\nflush = sync\nconsistency = close\n"), 0);
    assert_int_equal(settings_set(&settings, "flush", "off", SOURCE_FLAG), 0);
    assert_int_equal(settings.consistency, CONSISTENCY_CLOSE);
    assert_int_equal(settings.source.consistency, SOURCE_FILE);
    assert_int_equal(settings.tier, TIER_BB);
    assert_int_equal(settings.source.tier, SOURCE_ENVIRONMENT);
    assert_int_equal(settings.flush, FLUSH_OFF);
    assert_int_equal(settings.source.flush, SOURCE_FLAG);
}

static void switches_take_every_spelling(void **state)
{
    (void)state;
    EACH (text, "1", "TRUE", "Yes", " on ") {
        setenv("ENABLE_WORKFLOW", *text, 1);
        setenv("UNIVISTOR_SCHEDULER", *text, 1);
        assert_int_equal(settings_load(&settings, false), 0);
        assert_true(settings.workflow);
        assert_int_equal(settings.scheduler, SCHEDULER_ON);
    }
}

static void bad_value_is_refused_by_name(void **state)
{
    (void)state;
    assert_refused(load_with_file("\r\nflush = fast\r\n"), "my.conf, line 2: flush cannot be 'fast'");
    assert_refused(load_with_file("# mine\rflush = manual\r"), "line 1: the line has a carriage return");
    assert_refused(load_with_file("flush manual"), "name = value");
    assert_refused(load_with_file("include = \"*.h5"), "closing quote");
    assert_refused(load_with_file("ssd_dir = $NOWHERE/x"), "$NOWHERE is not set");
    assert_refused(load_with_file("instance = ../x"), "slashes");
    assert_refused(load_with_file("ssd_size = 10%"), "ssd_size");
    setenv("UNIVISTOR_DRAM_SIZE", "lots", 1);
    assert_refused(load_with_file(""), "UNIVISTOR_DRAM_SIZE cannot be 'lots'");
    setenv("UNIVISTOR_CONFIG", "missing.conf", 1);
    assert_refused(settings_load(&settings, false), "missing.conf");
    assert_int_equal(settings_set(&settings, "colour", "red", SOURCE_HINT), -ENOENT);
}

static void file_reads_the_same_however_it_was_saved(void **state)
{
    (void)state;
    setenv("SITE", "/local", 1);
    EACH (text, "dram_size = 2G\nssd_dir = /local/a b\n", "\ufeffDRAM_SIZE=2g\r\nSSD_Dir=/local/a b/\r\n",
          "# sizes\n\n  # more\ndram-size: 2 GiB # half\n\tssd_dir\u00a0= '/local/a b' # fast",
          "[univistor]\n; note\nexport UNIVISTOR_DRAM_SIZE=\"2G\"\nssd_dir = \u201c${SITE}/a b\u201d\nlater "
          "= 1") {
        assert_int_equal(load_with_file(*text), 0);
        assert_int_equal(settings.dram_size, 2 * GIB);
        assert_string_equal(settings.ssd_dir, "/local/a b");
    }
}

static void utf16_file_is_refused_with_the_remedy(void **state)
{
    static const char wide[] = "\xff\xfe"
                               "i\0n\0c\0l\0u\0d\0e\0=\0\xe9\0\x3d\xd8\x00\xde\r\0\n\0";

    (void)state;
    setenv("UNIVISTOR_CONFIG", "my.conf", 1);
    write_bytes("my.conf", wide, sizeof wide - 1);
    assert_refused(settings_load(&settings, false), "UTF-16 or not text. Save it as UTF-8");
    write_bytes("my.conf", wide + 2, sizeof wide - 3);
    assert_refused(settings_load(&settings, false), "UTF-16 or not text");
    write_bytes("my.conf", "flush = off\n", sizeof "flush = off\n");
    assert_refused(settings_load(&settings, false), "NUL bytes");
    setenv("UNIVISTOR_CONFIG", "/dev/zero", 1);
    assert_refused(settings_load(&settings, false), "NUL bytes");
}

static void text_over_the_limit_is_refused_without_waiting_for_its_end(void **state)
{
    struct text_file file;
    int ends[2];

    (void)state;
    write_text("five", "1234\n");
    assert_int_equal(text_file_open("five", 5, &file), 0);
    text_file_close(&file);
    assert_int_equal(text_file_open("five", 4, &file), -EFBIG);
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], "12345", 5), 5);
    assert_int_equal(text_file_read(ends[0], 4, &file), -EFBIG);
    assert_non_null(strstr(explanation(-EFBIG), "limit of 4 B"));
    close(ends[0]);
    close(ends[1]);
    assert_int_equal(text_file_open(".", 4, &file), -EISDIR);
}

static void lines_lose_only_their_endings(void **state)
{
    struct text_file file;

    (void)state;
    write_text("lines", "\ufeff a \r\n\n# b\nc\rd\n\xff");
    assert_int_equal(text_file_open("lines", KIB, &file), 0);
    EACH (line, " a ", "", "# b", "c\rd", "\xff")
        assert_string_equal(text_file_next(&file), *line);
    assert_null(text_file_next(&file));
    assert_int_equal(file.line, 5);
    text_file_close(&file);
}

static void instance_is_named_after_the_batch_job(void **state)
{
    (void)state;
    setenv("PBS_JOBID", "12[3].head", 1);
    assert_int_equal(settings_load(&settings, false), 0);
    assert_string_equal(settings.instance, "12[3].head");
    setenv("UNIVISTOR_INSTANCE", "mine", 1);
    assert_int_equal(settings_load(&settings, false), 0);
    assert_string_equal(settings.instance, "mine");
}

static void memory_limit_is_the_least_of_the_enclosing_groups(void **state)
{
    (void)state;
    EACH (folder, "job", "job/step", "memory", "memory/old")
        assert_int_equal(mkdir(*folder, 0700), 0);
    write_text("job/memory.max", "4096\n");
    write_text("job/step/memory.max", "max\n");
    write_text("memory/old/memory.limit_in_bytes", "8192\n");
    write_text("membership", "0::/job/step\n");
    assert_int_equal(cgroup_memory_limit("membership", "."), 4096);
    write_text("membership", "5:cpu:/job\n4:memory:/old\n0::/\n");
    assert_int_equal(cgroup_memory_limit("membership", "."), 8192);
    assert_int_equal(cgroup_memory_limit("missing", "."), UINT64_MAX);
}

static void patterns_match_names_or_whole_paths(void **state)
{
    (void)state;
    EACH (list, "*.h5", "*.nc, ckpt_*", "/scratch/*", "*.nc:*/run/*", "ckpt_[[:digit:]]*", "*1\\:00.h5")
        assert_true(pattern_list_matches(*list, "/scratch/run/ckpt_1:00.h5"));
    EACH (list, "", ",", "run", "/home/*", "*.h", "[", "\\")
        assert_false(pattern_list_matches(*list, "/scratch/run/ckpt_1:00.h5"));
}

static void hosts_match_patterns_and_slurms_ranges(void **state)
{
    (void)state;
    EACH (list, "node11", "node1?", "node1[0-2]", "node[10-12]", "node[9-11]", "a,node[03,07-11],b",
          "node[08-12].site")
        assert_true(pattern_list_matches_host(*list, "node11.site"));
    EACH (list, "node[10-12]", "node[02-04]", "node[20-22]", "nodes[1-10]", "node[1-10]x", "node[10-",
          "node[10,,-]")
        assert_false(pattern_list_matches_host(*list, "node2"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_empty_home, remove_home)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(sizes_are_read_as_typed),
        TEST(hosts_match_patterns_and_slurms_ranges),
        TEST(times_are_read_as_typed),
        TEST(values_are_printed_short),
        TEST(every_default_is_valid_and_reads_back),
        TEST(flag_beats_environment_beats_file),
        TEST(switches_take_every_spelling),
        TEST(bad_value_is_refused_by_name),
        TEST(file_reads_the_same_however_it_was_saved),
        TEST(utf16_file_is_refused_with_the_remedy),
        TEST(text_over_the_limit_is_refused_without_waiting_for_its_end),
        TEST(lines_lose_only_their_endings),
        TEST(instance_is_named_after_the_batch_job),
        TEST(memory_limit_is_the_least_of_the_enclosing_groups),
        TEST(patterns_match_names_or_whole_paths),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
