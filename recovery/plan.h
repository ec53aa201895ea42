/* What each file should hold, from all the parts of a run together. Every node that has the same parts makes
 * the same plan. Pure. */
#pragma once

#include "metadata/extent_map.h"
#include "recovery/decision.h"
#include "recovery/part.h"

struct planned_file {
    struct noted_file noted; /* What the catalogs of all parts say together. */
    int primary;             /* The part that set its mark, or -1. */
    int flawed_part;         /* One that may have held bytes of it and is lost or damaged, or -1. */
    bool lacks_synced_bytes; /* Else the flaw is only in what was written after a sync with two copies. */
    struct extent_map *newest;
    uint16_t *holders; /* The parts that have bytes of `newest`. */
    size_t holder_count;
    uint64_t size;            /* The size as far as the cache had it. */
    uint64_t disk_limit;      /* The disk has yet to be cut here. */
    struct decision decision; /* The latest that is known. */
    UT_hash_handle hh;
};

/* All parts must be known. The files come in the order of their ids, and point into the parts. A file that
 * any part has dropped is left out: it was flushed, deleted or discarded. */
struct planned_file *plan_files(const struct part *parts, size_t count);
struct planned_file *plan_find(struct planned_file *files, uint64_t id);
void plan_free(struct planned_file *files);

/* The part that has a piece of `newest` in its logs. */
int plan_holder(const struct extent *piece);

/* The part whose node decides the file's fate and completes it: its primary, which could see it, unless that
 * is given up. -1 if all are. */
int plan_decider(const struct planned_file *file, const struct part *parts, size_t count);

/* What the parts have done towards the file's decision. */
struct replay_progress {
    bool is_complete; /* Every holder has written what it could, or is given up. */
    int failure;      /* The error of one that has tried and failed, or 0. */
    int flawed_part;  /* As the file's, or one that was given up before it had written. */
    bool has_damage;
    bool has_all_synced; /* All that was synced is there, even if the file is not whole. */
    int last_byte;       /* The value of the file's last byte, or -1. */
};

struct replay_progress plan_replay_progress(const struct planned_file *file, const struct part *parts);

/* The error of the file's decider, or else that of a holder, or 0. */
int plan_failure(const struct planned_file *file, const struct part *parts);

/* NULL unless that part has tried to write to the target of the file's decision. */
const struct replay *plan_replay_of(const struct planned_file *file, const struct part *part);

/* Whether that part has yet to write its bytes of the file. */
bool plan_awaits_replay(const struct planned_file *file, const struct part *part);
