/* Makes real the drafts that a dead server left (store/draft.h). Each node does that alone, and takes each
 * draft out of its log once the disk has it, so it can be killed and repeated. */
#pragma once

#include "recovery/part.h"
#include "store/draft.h"

#include <stdio.h>

enum restored_flaw { RESTORED_BESIDE = 1, RESTORED_DAMAGED = 2 };

/* `part` lies on this node, and is one of `parts`. Tells `out` what it has done, and adds to `flaws`. An
 * error is explained. */
int drafts_restore(const struct part *part, const struct part *parts, size_t count, FILE *out,
                   uint64_t *flaws);

struct found_draft {
    struct draft_head *head;
    const struct draft_name *name;
};

/* Finds the named drafts that are not scratch in a DRAM log of `chunks` chunks, and checks their addresses.
 * The caller frees them. -ERR_DAMAGED leaves the sound ones; -ERR_LATER_FORMAT is for a later format. */
int drafts_find(char *log, uint64_t chunks, uint64_t run, struct found_draft **drafts, size_t *count);
