/* What a simulated file must hold. It is made of cells, each written as a whole with a pattern that names its
 * version. A write that has returned fixes its cells. After one that has not, each byte may be old or new. */
#pragma once

#include "tests/world/disks.h"

#define MOST_CELLS 40

struct cell {
    struct range range;
    uint32_t version;   /* 0 is zeros. */
    uint32_t *doubtful; /* Other versions that its bytes may have. */
    size_t doubtful_count;
    uint64_t changed_at; /* When a change to it last began. */
};

struct model {
    struct cell cells[MOST_CELLS];
    size_t cell_count;
    struct range size; /* From the least that it may be to the most. */
    uint32_t last_version;
};

/* Lays out the cells of an empty file: side by side, and far apart. With `large`, some fill much of a chunk.
 */
void model_make(struct model *model, bool large);

/* Fills `bytes` with a new version of the cell, and returns that for the call that follows a success. */
uint32_t model_begin_write(struct model *model, struct cell *cell, char *bytes);
void model_end_write(struct model *model, struct cell *cell, uint32_t version);

/* `size` lies in no cell. */
void model_begin_resize(struct model *model, uint64_t size);
void model_end_resize(struct model *model, uint64_t size);

/* The offset in the file of the first of `length` bytes that the cell cannot have; or OFFSET_LIMIT. */
uint64_t cell_first_wrong(const struct cell *cell, const char *bytes, uint64_t length);

/* Fails unless the inode durably has every cell that has not changed since `since`; and if that is all,
 * unless it has the right size and zeros beside the cells. `claim` says who took the file for whole. */
void model_require_on_disk(const struct model *model, struct inode *inode, uint64_t since, const char *claim);
