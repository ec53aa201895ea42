/* What recovery reads: catalogs, chunks, slabs, journals, summaries and decisions, and the plan that it makes
 * of them. Checksums would stop almost every input at the door, so they are put right first, unless the first
 * byte says not to.
 */
#include "common/kept.h"
#include "common/mark.h"
#include "recovery/drafts.h"
#include "recovery/folder_table.h"
#include "recovery/plan.h"
#include "recovery/summary.h"

#define RUN 7
#define MOST_RUNS 4096

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void sign_catalog(char *bytes, size_t length)
{
    for (size_t at = 0; length - at >= sizeof(struct catalog_entry);) {
        struct catalog_entry *entry = (struct catalog_entry *)(bytes + at);
        size_t stored = sizeof *entry + round_up((uint64_t)entry->text_length + 1, 8);

        if (stored > length - at)
            return;
        entry->check = checksum(bytes + at + sizeof entry->check, stored - sizeof entry->check);
        at += stored;
    }
}

static void scan(struct part *part, const uint8_t *data, size_t size, bool sign)
{
    size_t count = size / sizeof(struct record);
    struct record *records = must_have(calloc(count + 2, sizeof *records));
    struct chunk_header header = chunk_header_make(RUN, 1);

    memcpy(records + 1, data, count * sizeof *records);
    for (size_t i = 1; sign && i <= count; i++) {
        records[i].count %= MOST_RUNS;
        record_sign(&records[i]);
    }
    memcpy(records + count + 1, &header, sizeof header);
    part_scan_chunk(part, 0, (const char *)records, (count + 2) * sizeof *records);
    free(records);
}

/* The input is the start of a page of heads, in which the names and the bytes may lie too. */
static void find_drafts(const uint8_t *data, size_t size)
{
    static char *log;
    const struct chunk_header header = chunk_header_make(RUN, 1);
    struct slab_header slab = {.format = SLAB_FORMAT, .generation = 1, .has_heads = {1}};
    struct found_draft *drafts = NULL;
    size_t count = 0;

    log = log ? log : must_have(calloc(1, CHUNK_BYTES));
    size = min_u64(size, SLAB_PAGE_BYTES);
    memcpy(slab.magic, SLAB_MAGIC, sizeof slab.magic);
    memcpy(log, data, size);
    memcpy(log + SLAB_HEADER_AT, &slab, sizeof slab);
    memcpy(log + CHUNK_HEADER_AT, &header, sizeof header);
    drafts_find(log, 1, RUN, &drafts, &count);
    for (const struct found_draft *draft = drafts; count > 0; draft++, count--) {
        INVARIANT(strlen(draft->name->text) <= NAME_MAX && !strchr(draft->name->text, '/'));
        free(
            must_copy(log + (draft->head->size > 0 ? draft->head->bytes : 0), max_u64(draft->head->size, 1)));
    }
    free(drafts);
    memset(log, 0, size);
}

/* Nothing can be made below that root. */
static void read_folders(const char *journal, size_t length)
{
    struct folder_table table = {.root = "/dev/null", .run = RUN};

    folder_table_parse(&table, journal, length);
    folder_table_make_own(&table, 0);
    folder_table_free(&table);
}

static void store_again(void *arg, const struct decision *decision)
{
    char *bytes = NULL;
    size_t length = 0;

    (void)arg;
    decision_store(decision, &bytes, &length);
    free(bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct part parts[2] = {{.rank = 0, .run = RUN}, {.rank = 1, .run = RUN}};

    if (size < 2)
        return 0;
    const bool sign = data[0] & 1;
    const size_t catalog_length = min_u64(size - 2, data[1] * (size_t)8);
    char *catalog = must_copy(data + 2, catalog_length);

    if (sign)
        sign_catalog(catalog, catalog_length);
    read_folders(catalog, catalog_length);
    find_drafts(data + 2, size - 2);
    part_parse_catalog(&parts[0], catalog, catalog_length);
    scan(&parts[0], data + 2 + catalog_length, size - 2 - catalog_length, sign);
    summary_parse(&parts[1], must_copy(data + 2, size - 2), size - 2);
    board_check((const char *)data, size);
    decisions_parse((const char *)data, size, store_again, NULL);
    char *text = must_have(strndup((const char *)data, size));
    kept_parse_terms(text, &(struct kept_terms){0});
    free(text);
    mark_parse((const char *)data, size, &(struct mark){0});
    plan_free(plan_files(parts, 2));
    part_free(&parts[0]);
    part_free(&parts[1]);
    return 0;
}
