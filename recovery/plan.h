/* What each file should hold, from all the parts of a run together. Pure. */
#pragma once

#include "metadata/extent_map.h"
#include "recovery/part.h"

struct planned_file {
    struct noted_file noted; /* Of all parts; `dropped` if any dropped it. */
    int flawed_part;         /* One that may have held bytes of it and is lost or damaged, or -1. */
    struct extent_map *newest;
    uint64_t size; /* Without what the disk has. */
    UT_hash_handle hh;
};

/* All parts must be known. The files come in the order of their ids, and point into the parts. */
struct planned_file *plan_files(const struct part *parts, size_t count);
void plan_free(struct planned_file *files);
