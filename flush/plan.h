/* The flush plan: which server writes which part of a file. That part is the server's share. Pure. */
#pragma once

#include "common/range.h"

#include <stddef.h>

/* Plain data that can be sent. The file is cut into units, and each is written by one server. */
struct flush_plan {
    uint64_t unit;    /* A multiple of 64 KiB; on Lustre, the stripe size that the file really has. */
    uint64_t size;    /* The size of the file. */
    uint64_t period;  /* Each run of this many units is dealt out in contiguous shares. At least 1. */
    uint32_t osts;    /* The file's real stripe count; 0 if it is not on Lustre. */
    uint32_t servers; /* The number of servers that write. */
};

/* Deals out a file that has `osts` stripes of `unit` bytes. If there are enough OSTs to go round, each is
 * written by one server; otherwise each server writes one contiguous share. */
struct flush_plan flush_plan_make(uint64_t size, uint32_t servers, uint64_t unit, uint32_t osts);

/* A server that holds the file open, and the mean offset of its dirty bytes. */
struct flush_holder {
    uint64_t centre;
    uint16_t server;
};

/* Sorts `holders` into the order that `flush_plan_writer` indexes, so that each, where possible, writes what
 * it holds. */
void flush_plan_sort(struct flush_holder *holders, size_t count);

/* The place in that order of the server that writes the unit at `offset`. */
uint32_t flush_plan_writer(const struct flush_plan *plan, uint64_t offset);

/* The start of the first unit at or after `offset` that `writer` writes, or `offset` itself if it lies in
 * one; at least `plan->size` if there is none. Takes constant time. */
uint64_t flush_plan_next(const struct flush_plan *plan, uint32_t writer, uint64_t offset);

/* The units of each period that `writer` writes, and the bytes of the file that they add up to. */
struct range flush_plan_share(const struct flush_plan *plan, uint32_t writer);
uint64_t flush_plan_share_bytes(const struct flush_plan *plan, uint32_t writer);
