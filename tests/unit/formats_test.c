/* Every release must open what each earlier one stored. The samples in tests/samples are never changed. Each
 * is the output of `od -Ax -tx1 -w32 -v`, without the lines of zeros. */
#include "common/folders.h"
#include "common/mark.h"
#include "recovery/plan.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

static char folder[] = "/tmp/formats.XXXXXX";
static const struct board board = {"."};

static void unpack(const char *name)
{
    char line[PATH_MAX];
    int fd = open(name, O_WRONLY | O_CREAT, 0600);

    snprintf(line, sizeof line, SAMPLES "/1/%s.hex", name);
    FILE *sample = fopen(line, "r");
    assert_non_null(sample);
    for (char *at; (at = fgets(line, sizeof line, sample));) {
        off_t offset = strtol(at, &at, 16);
        assert_int_equal(ftruncate(fd, offset), 0);
        while (*at == ' ')
            assert_int_equal(pwrite(fd, &(char){(char)strtol(at, &at, 16)}, 1, offset++), 1);
    }
    fclose(sample);
    close(fd);
}

static int enter_folder(void **state)
{
    (void)state;
    return !mkdtemp(folder) || chdir(folder) != 0;
}

static int leave_folder(void **state)
{
    (void)state;
    remove_flat_folder(folder);
    return 0;
}

struct content {
    struct part *part; /* NULL if it has no logs. */
    char text[32];
};

static int spell(void *arg, const struct extent *piece)
{
    struct content *content = arg;

    memset(content->text + piece->offset, piece->stamp ? '#' : '.', piece->length);
    if (!piece->stamp || !content->part)
        return 0;
    return part_read(content->part, 1, extent_range(piece), piece->address, content->text + piece->offset);
}

static void assert_plan(struct part *part, bool has_logs, const char *expected)
{
    struct planned_file *file = plan_files(part, 1);
    struct content content = {.part = has_logs ? part : NULL};

    assert_int_equal(part->flaws, 0);
    assert_int_equal(HASH_COUNT(file), 1);
    assert_string_equal(file->noted.path, "/scratch/a");
    assert_true(file->noted.closed && file->noted.key.birth == 3 && file->noted.disk.mtime_ns == 99);
    assert_int_equal(extent_map_walk(file->newest, (struct range){0, file->size}, spell, &content), 0);
    assert_string_equal(content.text, expected);
    plan_free(file);
    part_free(part);
}

static void catalog_and_log_of_format_1_give_their_bytes(void **state)
{
    struct part part = {.run = 7};
    char *bytes;
    size_t length;

    (void)state;
    unpack("catalog");
    unpack("log");
    assert_int_equal(read_whole_file(open("catalog", O_RDONLY), &bytes, &length), 0);
    assert_int_equal(part_parse_catalog(&part, bytes, length), 0);
    assert_string_equal(part.instance, "sample");
    assert_int_equal(part.files->member_count, 2);
    assert_int_equal(part_scan_logs(&part, false), 0);
    assert_plan(&part, true, "........cut h...ab..cd");
}

static void board_of_format_1_opens(void **state)
{
    struct part part = {.run = 7};
    char *bytes;
    size_t length;

    (void)state;
    unpack("manifest");
    assert_int_equal(board_get(&board, -1, "manifest", &bytes, &length), 0);
    assert_int_equal(length, 2 * sizeof(struct station));
    assert_string_equal(((struct station *)bytes)[1].host, "n2");
    free(bytes);

    unpack("0.summary");
    assert_int_equal(board_get(&board, 0, "summary", &bytes, &length), 0);
    assert_int_equal(part_parse_summary(&part, bytes, length), 0);
    unpack("0.replayed");
    assert_int_equal(board_get(&board, 0, "replayed", (char **)&part.replayed, &length), 0);
    part.replayed_count = length / sizeof *part.replayed;
    assert_int_equal(part_replayed(&part, 1)->last_byte, 'd');
    assert_plan(&part, false, "........#####...##..##");
}

static void mark_of_format_1_opens(void **state)
{
    static const char sample[] = "1 0000000000000007 0000000000000001 sample";
    struct mark mark;

    (void)state;
    assert_int_equal(mark_parse(sample, strlen(sample), &mark), 0);
    assert_true(mark.run == 7 && mark.file == 1);
    assert_string_equal(mark.instance, "sample");
}

static void later_formats_are_refused_and_not_taken_for_damage(void **state)
{
    struct catalog_entry start = {.kind = CATALOG_START, .value = CATALOG_FORMAT + 1, .size = 1};
    const uint64_t notice[4] = {0x454349544f4e5655, BOARD_FORMAT + 1};
    struct catalog catalog;
    struct part part = {0};
    char *bytes;
    size_t length;

    (void)state;
    assert_int_equal(catalog_create(&catalog, "later"), 0);
    assert_int_equal(catalog_append(&catalog, &start, NULL), 0);
    assert_int_equal(read_whole_file(open("later", O_RDONLY), &bytes, &length), 0);
    assert_int_equal(part_parse_catalog(&part, bytes, length), -EPROTO);
    assert_int_equal(board_check((const char *)notice, sizeof notice), -EPROTO);
    part_free(&part);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(catalog_and_log_of_format_1_give_their_bytes),
        cmocka_unit_test(board_of_format_1_opens),
        cmocka_unit_test(mark_of_format_1_opens),
        cmocka_unit_test(later_formats_are_refused_and_not_taken_for_damage),
    };
    return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
