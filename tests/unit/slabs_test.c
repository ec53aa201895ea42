/* Slots are taken and given back at random. Each is filled with a byte of its own, which has to stay. */
#include "store/slabs.h"
#include "tests/simulation/random.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define CHUNKS 16
#define SLOTS 300
#define STEPS 30000

struct slot {
    uint64_t address;
    uint64_t size;
};

static char memory[CHUNKS * CHUNK_BYTES];
static bool is_slab[CHUNKS];

static void take(struct slabs *slabs, struct slot *slot, uint64_t size, int filling)
{
    uint64_t chunk = 0;

    while ((slot->address = slabs_take(slabs, size)) == NO_SLOT) {
        while (is_slab[chunk])
            assert_true(++chunk < CHUNKS);
        is_slab[chunk] = true;
        slabs_add(slabs, chunk, 1);
    }
    slot->size = slot_size(slabs, slot->address);
    assert_true(slot->size >= size && (size < 32 || slot->size < 2 * size));
    assert_true(is_slab[slot->address / CHUNK_BYTES]);
    assert_true(slot->address % CHUNK_BYTES + slot->size <= SLAB_HEADER_AT);
    assert_int_equal(slot_is_for_head(slabs, slot->address), size == HEAD_SIZE);
    memset(memory + slot->address, filling, slot->size);
}

static void give_back(struct slabs *slabs, struct slot *slot, int filling)
{
    const char *bytes = memory + slot->address;

    assert_true(*bytes == (char)filling && memcmp(bytes, bytes + 1, slot->size - 1) == 0);
    if (slabs_give_back(slabs, slot->address))
        is_slab[slot->address / CHUNK_BYTES] = false;
    slot->size = 0;
}

static void slots_never_overlap_and_all_slabs_but_one_go_back(void **state)
{
    struct slabs *slabs = slabs_create(memory, CHUNKS);
    struct slot slots[SLOTS] = {0};
    uint64_t seed = 1;

    (void)state;
    for (int step = 0; step < STEPS; step++) {
        const int i = (int)random_below(&seed, SLOTS);

        if (slots[i].size > 0)
            give_back(slabs, &slots[i], i);
        else
            take(slabs, &slots[i], random_below(&seed, (DRAFT_BYTES >> random_below(&seed, 19)) + 1), i);
    }
    assert_true(slabs_count(slabs) > 1);
    for (int i = 0; i < SLOTS; i++) {
        if (slots[i].size > 0)
            give_back(slabs, &slots[i], i);
    }
    assert_int_equal(slabs_count(slabs), 1);
    slabs_destroy(slabs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(slots_never_overlap_and_all_slabs_but_one_go_back)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
