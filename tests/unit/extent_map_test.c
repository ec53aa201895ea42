#include "common/stamp.h"
#include "metadata/extent_map.h"
#include "metadata/leveldb_store.h"
#include "metadata/packed_extents.h"
#include "tests/simulation/random.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#define MODEL_BYTES 6000
#define LOG_BYTES (4 * MIB)
#define PAGES 4096

/* A stamp and an address for each byte, and for each byte of the log whether it is in use. */
struct model {
    uint64_t random;
    struct extent_map *map;
    uint64_t stamps[MODEL_BYTES];
    uint64_t addresses[MODEL_BYTES];
    bool live[LOG_BYTES];
    uint64_t live_count;
    uint64_t log_end;

    uint64_t walked_to;
    bool after_hole;
    size_t walked_extents;

    unsigned failure_odds;
    void *pages[PAGES];
    size_t page_lengths[PAGES];
};

static bool store_fails(struct model *model)
{
    return model->failure_odds && !random_below(&model->random, model->failure_odds);
}

static void page_remove(void *arg, uint64_t key)
{
    struct model *model = arg;
    free(model->pages[key]);
    model->pages[key] = NULL;
}

static int page_put(void *arg, uint64_t key, const void *bytes, size_t length)
{
    struct model *model = arg;
    assert_in_range(key, 1, PAGES - 1);
    page_remove(model, key);
    model->pages[key] = memcpy(malloc(length), bytes, length);
    model->page_lengths[key] = length;
    return 0;
}

static int page_get(void *arg, uint64_t key, void *bytes, size_t *length)
{
    struct model *model = arg;
    if (store_fails(model))
        return -EIO;
    *length = model->page_lengths[key];
    memcpy(bytes, model->pages[key], *length);
    return 0;
}

static uint64_t allocate(struct model *model, uint64_t length)
{
    assert_true(model->log_end + length <= LOG_BYTES);
    memset(model->live + model->log_end, true, length);
    model->live_count += length;
    return (model->log_end += length) - length;
}

static void release(void *arg, const struct extent *piece)
{
    struct model *model = arg;
    assert_null(memchr(model->live + piece->address, false, piece->length));
    memset(model->live + piece->address, false, piece->length);
    model->live_count -= piece->length;
}

static int compare(void *arg, const struct extent *piece)
{
    struct model *model = arg;
    assert_int_equal(piece->offset, model->walked_to);
    assert_true(piece->length && (piece->stamp || !model->after_hole));
    for (uint64_t i = 0; i < piece->length; i++)
        if (piece->stamp != model->stamps[piece->offset + i] ||
            (piece->stamp && piece->address + i != model->addresses[piece->offset + i]))
            fail_msg("byte %lu differs", piece->offset + i);
    model->walked_to += piece->length;
    model->after_hole = !piece->stamp;
    model->walked_extents += piece->stamp != 0;
    return 0;
}

static void check(struct model *model, struct range range)
{
    do {
        model->walked_to = range.start;
        model->after_hole = false;
        model->walked_extents = 0;
    } while (extent_map_walk(model->map, range, compare, model) == -EIO);
    assert_int_equal(model->walked_to, range.end);
}

static void check_all(struct model *model)
{
    check(model, (struct range){0, MODEL_BYTES});
    assert_int_equal(extent_map_count(model->map), model->walked_extents);
    uint64_t end = 0;
    uint64_t bytes = 0;
    for (uint64_t i = 0; i < MODEL_BYTES; i++) {
        bytes += model->stamps[i] != 0;
        end = model->stamps[i] ? i + 1 : end;
    }
    assert_int_equal(extent_map_end(model->map), end);
    assert_int_equal(model->live_count, bytes);
}

static void put(struct model *model, struct range range, uint64_t stamp)
{
    uint64_t length = range.end - range.start;
    struct extent extent = {range.start, length, allocate(model, length), stamp};
    while (extent_map_put(model->map, &extent, UINT64_MAX) == -EIO)
        continue;
    for (uint64_t i = range.start; i < range.end; i++) {
        if (model->stamps[i] < stamp) {
            model->stamps[i] = stamp;
            model->addresses[i] = extent.address + i - range.start;
        }
    }
}

static void erase(struct model *model, struct range range, uint64_t through)
{
    while (extent_map_erase(model->map, range, through) == -EIO)
        continue;
    for (uint64_t i = range.start; i < range.end; i++)
        if (model->stamps[i] <= through)
            model->stamps[i] = 0;
}

static void move(struct model *model, struct range range)
{
    struct extent piece;
    if (extent_map_first(model->map, range, &piece) != 0 || !piece.stamp)
        return;
    uint64_t address = allocate(model, piece.length);
    assert_int_equal(extent_map_move(model->map, &piece, address), 0);
    for (uint64_t i = 0; i < piece.length; i++)
        model->addresses[piece.offset + i] = address + i;
}

static void random_step(struct model *model, uint64_t step)
{
    uint64_t *random = &model->random;
    uint64_t start = random_below(random, MODEL_BYTES);
    uint64_t length = 1 + random_below(random, random_below(random, 700) ? 4 : MODEL_BYTES);
    struct range range = {start, min_u64(start + length, MODEL_BYTES)};
    uint64_t stamp = step + 1 - random_below(random, min_u64(step + 1, 2000));
    uint64_t kind = random_below(random, 10);
    if (kind < 6)
        put(model, range, stamp);
    else if (kind < 8)
        erase(model, range, stamp);
    else if (kind < 9)
        move(model, range);
    else
        check(model, range);
}

static void run_against_model(bool paged, unsigned failure_odds)
{
    for (uint64_t seed = 0; seed < 6; seed++) {
        struct model *model = calloc(1, sizeof *model);
        struct page_store store = {model, page_put, page_get, page_remove};
        struct extent_pager *pager = paged ? extent_pager_create(&store, seed * 8 * KIB) : NULL;
        model->random = seed;
        model->failure_odds = failure_odds;
        model->map = extent_map_create(pager, release, model);
        for (uint64_t step = 0; step < 40000; step++) {
            random_step(model, step);
            if (step % 1000 == 0)
                check_all(model);
        }
        model->failure_odds = 0;
        extent_map_destroy(model->map);
        assert_int_equal(model->live_count, 0);
        for (size_t key = 0; key < PAGES; key++)
            assert_null(model->pages[key]);
        extent_pager_destroy(pager);
        free(model);
    }
}

static void random_changes_match_a_byte_array(void **state)
{
    (void)state;
    run_against_model(false, 0);
}

static void paging_changes_nothing(void **state)
{
    (void)state;
    run_against_model(true, 0);
}

static void a_failed_change_can_be_repeated_and_releases_nothing_twice(void **state)
{
    (void)state;
    run_against_model(true, 20);
}

static size_t count_after(struct extent first, struct extent second, uint64_t merge_above)
{
    struct extent_map *map = extent_map_create(NULL, NULL, NULL);
    assert_int_equal(extent_map_put(map, &first, merge_above), 0);
    assert_int_equal(extent_map_put(map, &second, merge_above), 0);
    size_t count = extent_map_count(map);
    struct extent piece;
    extent_map_first(map, extent_range(&first), &piece);
    assert_int_equal(piece.stamp, count == 1 ? second.stamp : first.stamp);
    extent_map_destroy(map);
    return count;
}

static void only_a_continuation_above_the_merge_stamp_merges(void **state)
{
    (void)state;
    uint64_t older = stamp_make(5, 1);
    uint64_t newer = stamp_make(6, 1);
    struct extent first = {0, 10, 100, older};
    assert_int_equal(count_after(first, (struct extent){10, 5, 110, newer}, 0), 1);
    assert_int_equal(count_after(first, (struct extent){10, 5, 110, newer}, older), 2);
    assert_int_equal(count_after(first, (struct extent){10, 5, 111, newer}, 0), 2);
    assert_int_equal(count_after(first, (struct extent){11, 5, 110, newer}, 0), 2);
    assert_int_equal(count_after(first, (struct extent){10, 5, 110, stamp_make(6, 2)}, 0), 2);
    assert_int_equal(count_after(first, (struct extent){10, 5, 110, stamp_make(4, 1)}, 0), 2);
    first.offset = LEASE_BYTES - 10;
    assert_int_equal(count_after(first, (struct extent){LEASE_BYTES, 5, 110, newer}, 0), 2);
    first = (struct extent){0, 10, ADDRESS_NONE, older};
    assert_int_equal(count_after(first, (struct extent){10, 5, ADDRESS_NONE, newer}, 0), 1);
}

enum { WRITERS = 8, BLOCK = 512, BLOCKS = 120000 };

static void fill_interleaved(struct extent_map *map)
{
    for (uint64_t writer = 0; writer < WRITERS; writer++)
        for (uint64_t i = writer; i < BLOCKS; i += WRITERS)
            assert_int_equal(extent_map_put(map, &(struct extent){i * BLOCK, BLOCK, i * 1000, i + 1}, 0), 0);
}

static int expect_block(void *arg, const struct extent *piece)
{
    uint64_t i = (*(uint64_t *)arg)++;
    return memcmp(piece, &(struct extent){i * BLOCK, BLOCK, i * 1000, i + 1}, sizeof *piece) != 0;
}

static void expect_interleaved(struct extent_map *map)
{
    uint64_t next = 0;
    assert_int_equal(extent_map_walk(map, (struct range){0, extent_map_end(map)}, expect_block, &next), 0);
    assert_int_equal(next, BLOCKS);
}

static void one_large_write_leaves_one_extent(void **state)
{
    (void)state;
    struct extent_map *map = extent_map_create(NULL, NULL, NULL);
    fill_interleaved(map);
    expect_interleaved(map);
    struct extent whole = {0, (uint64_t)BLOCKS * BLOCK, 0, BLOCKS + 1};
    assert_int_equal(extent_map_put(map, &whole, UINT64_MAX), 0);
    assert_int_equal(extent_map_count(map), 1);
    extent_map_destroy(map);
}

/* Returns the memory in use when the map is full. */
static size_t fill_with_store(const char *path, size_t budget, bool makes_store)
{
    struct page_store store;
    assert_int_equal(leveldb_store_create(path, &store), 0);
    struct extent_pager *pager = extent_pager_create(&store, budget);
    struct extent_map *map = extent_map_create(pager, NULL, NULL);
    assert_int_equal(access(path, F_OK), -1);
    fill_interleaved(map);
    expect_interleaved(map);
    size_t used = extent_pager_used(pager);
    assert_int_equal(access(path, F_OK) == 0, makes_store);
    assert_int_equal(extent_map_erase(map, WHOLE_FILE, UINT64_MAX), 0);
    assert_int_equal(extent_pager_used(pager), 0);
    extent_map_destroy(map);
    extent_pager_destroy(pager);
    leveldb_store_destroy(&store);
    assert_int_equal(access(path, F_OK), -1);
    return used;
}

static void leveldb_holds_what_exceeds_the_budget(void **state)
{
    (void)state;
    char path[64];
    snprintf(path, sizeof path, "extent-index-%d", getpid());
    assert_in_range(fill_with_store(path, 64 * KIB, true), 0, 72 * KIB);
}

static void packing_fits_twice_the_budget_without_the_store(void **state)
{
    (void)state;
    const size_t budget = BLOCKS * sizeof(struct extent) / 2;
    char path[64];
    snprintf(path, sizeof path, "extent-index-%d", getpid());
    assert_in_range(fill_with_store(path, budget, false), 0, budget + 8 * KIB);
}

static uint64_t random_field(uint64_t *random, uint64_t base, unsigned low_bit, unsigned bits)
{
    uint64_t word = random_below(random, 1ULL << 32) << 32 | random_below(random, 1ULL << 32);
    return base + (bits == 0 ? 0 : word >> (64 - bits) << low_bit);
}

static void packing_keeps_fields_of_any_width(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 2000; seed++) {
        uint64_t random = seed;
        uint64_t fields[PACKED_FIELDS][16];
        struct extent extents[16];
        const size_t count = 1 + random_below(&random, 16);
        for (int field = 0; field < PACKED_FIELDS; field++) {
            uint64_t base = random_below(&random, 4) ? random_field(&random, 0, 0, 64) : UINT64_MAX;
            unsigned low_bit = (unsigned)random_below(&random, 64);
            unsigned bits = (unsigned)random_below(&random, 65);
            for (size_t i = 0; i < count; i++)
                fields[field][i] = random_field(&random, base, seed % 2 ? low_bit : 0, bits);
        }
        for (size_t i = 0; i < count; i++)
            extents[i] = (struct extent){fields[0][i], fields[1][i], fields[2][i], fields[3][i]};
        struct packed_extents *packed = extents_pack(extents, count);
        for (size_t i = 0; i < count; i++) {
            struct extent read = packed_extent(packed, i);
            assert_memory_equal(&read, &extents[i], sizeof read);
        }
        free(packed);
    }
}

static void extents_stay_in_memory_when_the_store_cannot_be_made(void **state)
{
    (void)state;
    assert_true(fill_with_store("no/such/folder", 64 * KIB, false) > 256 * KIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_changes_match_a_byte_array),
        cmocka_unit_test(paging_changes_nothing),
        cmocka_unit_test(a_failed_change_can_be_repeated_and_releases_nothing_twice),
        cmocka_unit_test(only_a_continuation_above_the_merge_stamp_merges),
        cmocka_unit_test(one_large_write_leaves_one_extent),
        cmocka_unit_test(packing_keeps_fields_of_any_width),
        cmocka_unit_test(packing_fits_twice_the_budget_without_the_store),
        cmocka_unit_test(leveldb_holds_what_exceeds_the_budget),
        cmocka_unit_test(extents_stay_in_memory_when_the_store_cannot_be_made),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
