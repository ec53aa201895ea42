/* How a file is laid out on disk, and which server writes which part of it. */
#pragma once

#include "common/range.h"
#include "common/settings.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The user's striping hints. 0 is "not given", and -1 for `first_ost`. A count of -1 is all OSTs. */
struct stripe_hints {
    uint64_t size;
    int32_t count;
    int32_t first_ost;
};

/* Plain data that can be sent. The file is cut into units, and each is written by one server. */
struct layout {
    uint64_t unit;    /* A multiple of 64 KiB; on Lustre, the stripe size that the file really has. */
    uint64_t size;    /* Of the file. */
    uint64_t period;  /* Each run of this many units is dealt out in contiguous shares. At least 1. */
    uint32_t osts;    /* The stripe count that it really has; 0 if it is not on Lustre. */
    uint32_t servers; /* That take part. */
};

/* Whether the file or folder `fd` is on Lustre. If so, a new file is made with mknod and held read-only
 * until `layout_choose`, since a plain open for writing fixes the default layout. Needs libc only. */
bool layout_is_settable(int fd);

/* Called by one server before any writes to the file. On Lustre it plans and sets the layout if the file has
 * none yet, and reads back the real one. It cannot fail: if a layout cannot be set, the default serves and
 * a warning says so once. Blocks, and is thread-safe. */
struct layout layout_choose(int fd, uint64_t size, uint32_t servers, const struct stripe_hints *hints,
                            const struct settings *settings);

/* Deals out a file that has `osts` stripes of `unit` bytes. If there are enough OSTs to go round, each is
 * written by one server; otherwise each server writes one contiguous share. Pure. */
struct layout layout_make(uint64_t size, uint32_t servers, uint64_t unit, uint32_t osts);

/* Where `server`, from 0 to `layout->servers`, holds most of its dirty bytes: their mean offset. Orders the
 * servers so that each, where possible, writes what it holds. */
struct layout_holder {
    uint64_t centre;
    uint16_t server;
};

/* Sorts `holders` into the order that `layout_writer` indexes. Pure. */
void layout_order(struct layout_holder *holders, size_t count);

/* The place in that order of the server that writes the unit at `offset`. Pure. */
uint32_t layout_writer(const struct layout *layout, uint64_t offset);

/* The start of the first unit at or after `offset` that `writer` writes, or `offset` itself if it lies in
 * one; at least `layout->size` if there is none. Pure, and takes constant time. */
uint64_t layout_next(const struct layout *layout, uint32_t writer, uint64_t offset);

/* The units of each period that `writer` writes, and the bytes of the file that they add up to. Pure. */
struct range layout_share(const struct layout *layout, uint32_t writer);
uint64_t layout_share_bytes(const struct layout *layout, uint32_t writer);
