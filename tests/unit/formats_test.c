/* Every release must open what each earlier one stored. The samples in tests/samples are never changed. Each
 * is the output of `od -Ax -tx1 -w32 -v`, without the lines of zeros. */
#include "common/folders.h"
#include "common/kept.h"
#include "common/mark.h"
#include "recovery/dead_run.h"
#include "recovery/drafts.h"
#include "recovery/folder_table.h"
#include "recovery/plan.h"
#include "recovery/summary.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

static char folder[] = "/tmp/formats.XXXXXX";
static const struct board board = {"."};

static void unpack(int format, const char *name)
{
    char line[PATH_MAX];
    int fd = open(name, O_WRONLY | O_CREAT, 0600);

    snprintf(line, sizeof line, SAMPLES "/%d/%s.hex", format, name);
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
    return part_read(content->part, 1, piece, content->text + piece->offset);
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
    unpack(1, "catalog");
    unpack(1, "log");
    assert_int_equal(read_whole_file(open("catalog", O_RDONLY), &bytes, &length), 0);
    assert_int_equal(part_parse_catalog(&part, bytes, length), 0);
    assert_string_equal(part.instance, "sample");
    assert_int_equal(part.files->member_count, 2);
    assert_int_equal(part_scan_logs(&part, false), 0);
    assert_plan(&part, true, "........cut h...ab..cd");
}

static void catalog_of_format_2_gives_the_time_and_a_truncation_that_the_disk_lacks(void **state)
{
    struct part part = {.run = 7};
    char *bytes;
    size_t length;

    (void)state;
    unlink("catalog");
    unpack(2, "catalog");
    assert_int_equal(read_whole_file(open("catalog", O_RDONLY), &bytes, &length), 0);
    assert_int_equal(part_parse_catalog(&part, bytes, length), 0);
    struct planned_file *file = plan_files(&part, 1);
    assert_string_equal(file->noted.path, "/scratch/a");
    assert_true(file->noted.time.mtime_ns == 150 && file->size == 5 && file->disk_limit == 5);
    plan_free(file);
    part_free(&part);
}

static void board_of_format_1_opens(void **state)
{
    struct part part = {.run = 7};
    char *bytes;
    size_t length;

    (void)state;
    unpack(1, "manifest");
    assert_int_equal(board_get(&board, POSTING_ROSTER, 0, &bytes, &length), 0);
    assert_int_equal(length, 2 * sizeof(struct roster_entry));
    assert_string_equal(((struct roster_entry *)bytes)[1].host, "n2");
    free(bytes);

    unpack(1, "0.summary");
    assert_int_equal(board_get(&board, POSTING_SUMMARY, 0, &bytes, &length), 0);
    assert_int_equal(summary_parse(&part, bytes, length), 0);
    assert_plan(&part, false, "........#####...##..##");

    /* It does not say which file the bytes were written to, so it must not spare a node its writing. */
    unpack(1, "0.replayed");
    assert_int_equal(board_has(&board, POSTING_REPLAYS, 0), 0);
}

static void keep_decision(void *kept, const struct decision *decision)
{
    decision_copy(kept, decision);
}

static void board_of_format_2_opens(void **state)
{
    struct decision decision = {0};
    struct part part = {.run = 7};
    char *bytes;
    size_t length;

    (void)state;
    unpack(2, "1.decisions");
    assert_int_equal(board_get(&board, POSTING_DECISIONS, 1, &bytes, &length), 0);
    assert_int_equal(decisions_parse(bytes, length, keep_decision, &decision), 0);
    assert_int_equal(decisions_parse(bytes, length - 8, keep_decision, &decision), -ERR_DAMAGED);
    assert_true(decision.facts.file == 1 && decision.facts.revision == 3 && decision.facts.target == 2);
    assert_true(decision.facts.inode == 11 && decision.facts.birth == 12 &&
                decision.facts.failure == -EDQUOT);
    assert_true(decision.facts.stage == DECISION_MADE && decision.facts.fate == FATE_BESIDE &&
                decision.facts.presence == FILE_IS_MISSING);
    assert_string_equal(decision.path, "/scratch/a");
    assert_string_equal(decision.saved, "/scratch/a.univistor-00000007-1.recovered");
    decision_free(&decision);
    free(bytes);

    unpack(2, "1.replays");
    assert_int_equal(board_get(&board, POSTING_REPLAYS, 1, (char **)&part.replays, &length), 0);
    part.replay_count = length / sizeof *part.replays;
    const struct replay *replay = part_replay(&part, 1);
    assert_true(replay->target == 2 && replay->last_byte == 'd' && replay->damage.end == 9);
    part_free(&part);
}

/* Server 1 has a copy of server 0's catalog, and of one write to each of its files. The first was closed, the
 * second synced, and the third has overflowed there. */
static void summary_of_format_3_stands_in_for_a_lost_server(void **state)
{
    struct part parts[] = {{.run = 7, .known = true, .flaws = PART_LOST}, {.rank = 1, .run = 7}};
    char *bytes;
    size_t length;

    (void)state;
    unpack(3, "1.summary");
    assert_int_equal(board_get(&board, POSTING_SUMMARY, 1, &bytes, &length), 0);
    assert_int_equal(summary_parse(&parts[1], bytes, length), 0);
    assert_int_equal(dead_run_use_copies(&(struct dead_run){.parts = parts, .count = 2}), 0);
    assert_ptr_equal(parts[0].copied_by, &parts[1]);
    assert_true(part_noted(&parts[0], 3)->lender_count == 1 && part_noted(&parts[0], 3)->lenders[0] == 1);
    struct planned_file *files = plan_files(parts, 2);
    for (uint64_t id = 1; id <= 3; id++) {
        const struct planned_file *file = plan_find(files, id);

        assert_true(file->size == 10 * id && file->holder_count == 1 && file->holders[0] == 1);
        assert_int_equal(file->flawed_part, id == 1 ? -1 : 0);
        assert_int_equal(file->lacks_synced_bytes, id == 3);
    }
    plan_free(files);
    part_free(&parts[0]);
    part_free(&parts[1]);
}

/* The program made a/f, and then renamed its folder. */
static void slab_of_format_1_and_journal_of_format_3_give_a_draft_and_its_folder(void **state)
{
    struct folder_table table = {.root = "."};
    struct found_draft *drafts = NULL;
    size_t count = 0;
    char path[PATH_MAX];
    char *log;
    char *journal;
    size_t length;

    (void)state;
    unpack(3, "folders");
    unpack(3, "slabs");
    assert_int_equal(read_whole_file(open("folders", O_RDONLY), &journal, &length), 0);
    assert_int_equal(folder_table_parse(&table, journal, length), 0);
    assert_int_equal(read_whole_file(open("slabs", O_RDONLY), &log, &length), 0);
    assert_int_equal(drafts_find(log, length / CHUNK_BYTES, 0xefe2e8787bb9e375, &drafts, &count), 0);
    assert_int_equal(count, 1);
    assert_string_equal(drafts->name->text, "f");
    assert_true(drafts->head->size == 5 && drafts->head->permissions == 0640 && !drafts->head->is_unclosed);
    assert_memory_equal(log + drafts->head->bytes, "draft", 5);
    assert_int_equal(folder_table_make_own(&table, 0), 0);
    assert_int_equal(folder_table_make(&table, drafts->name->folder, path), 0);
    assert_true(strcmp(path, "./b") == 0 && table.made == 1 && rmdir(path) == 0);
    folder_table_free(&table);
    free(drafts);
    free(journal);
    free(log);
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

static void mark_of_format_2_opens(void **state)
{
    static const char sample[] = "2 0000000000000007 0000000000000001 2a 2 sample";
    struct mark mark;

    (void)state;
    assert_int_equal(mark_parse(sample, strlen(sample), &mark), 0);
    assert_true(mark.run == 7 && mark.file == 1 && mark.inode == 42 && mark.state == MARK_UNCLOSED);
    assert_string_equal(mark.instance, "sample");
}

static void kept_terms_of_format_2_open(void **state)
{
    struct kept_terms terms;

    (void)state;
    assert_true(kept_parse_terms("ef53 2 a 1 96", &terms));
    assert_true(terms.system == 0xef53 && terms.first == 2 && terms.last == 10 && terms.file == 1 &&
                terms.mtime_ns == 150);
}

static void later_formats_are_refused_and_not_taken_for_damage(void **state)
{
    struct catalog_entry start = {.kind = CATALOG_START, .value = CATALOG_FORMAT + 1, .size = 1};
    const uint64_t posting[4] = {0x454349544f4e5655, BOARD_FORMAT + 1};
    struct catalog catalog;
    struct part part = {0};
    char *bytes;
    size_t length;

    (void)state;
    assert_int_equal(catalog_create(&catalog, "later"), 0);
    assert_int_equal(catalog_append(&catalog, &start, NULL), 0);
    assert_int_equal(read_whole_file(open("later", O_RDONLY), &bytes, &length), 0);
    assert_int_equal(part_parse_catalog(&part, bytes, length), -ERR_LATER_FORMAT);
    assert_int_equal(board_check((const char *)posting, sizeof posting), -ERR_LATER_FORMAT);
    part_free(&part);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(catalog_and_log_of_format_1_give_their_bytes),
        cmocka_unit_test(catalog_of_format_2_gives_the_time_and_a_truncation_that_the_disk_lacks),
        cmocka_unit_test(board_of_format_1_opens),
        cmocka_unit_test(board_of_format_2_opens),
        cmocka_unit_test(summary_of_format_3_stands_in_for_a_lost_server),
        cmocka_unit_test(slab_of_format_1_and_journal_of_format_3_give_a_draft_and_its_folder),
        cmocka_unit_test(mark_of_format_1_opens),
        cmocka_unit_test(mark_of_format_2_opens),
        cmocka_unit_test(kept_terms_of_format_2_open),
        cmocka_unit_test(later_formats_are_refused_and_not_taken_for_damage),
    };
    return cmocka_run_group_tests(tests, enter_folder, leave_folder);
}
