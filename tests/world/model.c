#include "tests/world/model.h"

#include "common/stamp.h"

#define LAST_OFFSET (5 * LEASE_BYTES)
#define RAMP 1021

static uint64_t pick_gap(uint64_t offset)
{
    if (one_in(2) || offset > LAST_OFFSET)
        return 0;
    if (one_in(8)) /* So that the cell may straddle two lease ranges. */
        return LEASE_BYTES - offset % LEASE_BYTES -
               pick(min_u64(2 * KIB, LEASE_BYTES - offset % LEASE_BYTES));
    return pick(one_in(3) ? 12 * MIB : 8 * KIB);
}

void model_make(struct model *model, bool large)
{
    const bool is_small = one_in(4);
    uint64_t offset = 0;

    *model = (struct model){.cell_count = 1 + pick(is_small ? 6 : MOST_CELLS)};
    for (struct cell *cell = model->cells; cell < model->cells + model->cell_count; cell++) {
        offset += is_small ? 0 : pick_gap(offset);
        cell->range = (struct range){offset, offset + 1 +
                                                 pick(large && one_in(6) ? MIB
                                                      : one_in(3)        ? 5000
                                                                         : 60)};
        offset = cell->range.end;
    }
}

/* Never 0, and different at each offset for any two of 255 versions in a row. */
static char pattern(uint32_t version, uint64_t offset)
{
    return (char)(version == 0 ? 0 : 1 + (version + offset + offset / RAMP) % 255);
}

/* The pattern from `offset` to the next multiple of RAMP. */
static const char *ramp(uint32_t version, uint64_t offset)
{
    static char ramps[255 + RAMP];
    static const char zeros[RAMP];

    for (size_t i = 0; !ramps[sizeof ramps - 1]; i++)
        ramps[i] = (char)(1 + i % 255);
    return version == 0 ? zeros : &ramps[(pattern(version, offset) & 0xff) - 1];
}

static uint64_t ramp_length(uint64_t offset, uint64_t end)
{
    return min_u64(end - offset, RAMP - offset % RAMP);
}

uint32_t model_begin_write(struct model *model, struct cell *cell, char *bytes)
{
    const uint32_t version = ++model->last_version;

    for (uint64_t at = cell->range.start; at < cell->range.end; at += ramp_length(at, cell->range.end))
        memcpy(bytes + (at - cell->range.start), ramp(version, at), ramp_length(at, cell->range.end));
    APPEND(cell->doubtful, cell->doubtful_count, version);
    cell->changed_at = network.now;
    model->size.end = max_u64(model->size.end, cell->range.end);
    return version;
}

void model_end_write(struct model *model, struct cell *cell, uint32_t version)
{
    cell->version = version;
    cell->doubtful_count = 0;
    cell->changed_at = network.now;
    model->size.start = max_u64(model->size.start, cell->range.end);
}

void model_begin_resize(struct model *model, uint64_t size)
{
    for (struct cell *cell = model->cells; cell < model->cells + model->cell_count; cell++) {
        if (cell->range.start >= size) {
            APPEND(cell->doubtful, cell->doubtful_count, 0);
            cell->changed_at = network.now;
        }
    }
    model->size = (struct range){min_u64(model->size.start, size), max_u64(model->size.end, size)};
}

void model_end_resize(struct model *model, uint64_t size)
{
    for (struct cell *cell = model->cells; cell < model->cells + model->cell_count; cell++) {
        if (cell->range.start >= size)
            model_end_write(model, cell, 0);
    }
    model->size = (struct range){size, size};
}

static bool may_be(const struct cell *cell, uint64_t offset, char byte)
{
    for (size_t i = 0; byte != pattern(cell->version, offset) && i < cell->doubtful_count; i++) {
        if (byte == pattern(cell->doubtful[i], offset))
            return true;
    }
    return byte == pattern(cell->version, offset);
}

uint64_t cell_first_wrong(const struct cell *cell, const char *bytes, uint64_t length)
{
    for (uint64_t at = cell->range.start, end; at < cell->range.end; at = end) {
        const uint64_t start = cell->range.start;

        end = at + ramp_length(at, cell->range.end);
        if (end - start <= length && memcmp(bytes + (at - start), ramp(cell->version, at), end - at) == 0)
            continue;
        for (; at < end; at++) {
            if (!may_be(cell, at, at - start < length ? bytes[at - start] : 0))
                return at;
        }
    }
    return OFFSET_LIMIT;
}

static void require_cell(const struct cell *cell, const char *bytes, const char *claim, const char *kind)
{
    const uint64_t wrong =
        cell_first_wrong(cell, bytes + cell->range.start, cell->range.end - cell->range.start);

    if (wrong != OFFSET_LIMIT)
        fail("%s, but the %s byte at %ju is %d, where version %u has %d", claim, kind, (uintmax_t)wrong,
             bytes[wrong] & 0xff, cell->version, pattern(cell->version, wrong) & 0xff);
}

void model_require_on_disk(const struct model *model, struct inode *inode, uint64_t since, const char *claim)
{
    const struct cell *const end = model->cells + model->cell_count;

    for (const struct cell *cell = model->cells; cell < end; cell++) {
        if (cell->changed_at >= since)
            continue;
        require_cell(cell, inode_bytes(inode), claim, "visible");
        require_cell(cell, inode_durable_bytes(inode), claim, "durable");
        if ((cell + 1 == end || cell[1].range.start > cell->range.end) &&
            inode_bytes(inode)[cell->range.end] != 0)
            fail("%s, but the hole at %ju is not zero", claim, (uintmax_t)cell->range.end);
    }
    if (since > network.now && (inode->size < model->size.start || inode->size > model->size.end))
        fail("%s, but its size is %ju, and not from %ju to %ju", claim, (uintmax_t)inode->size,
             (uintmax_t)model->size.start, (uintmax_t)model->size.end);
}
