/* The deferred folders of a dead run. Their drafts come after its files, since one may be half handed over to
 * a file. */
#pragma once

#include "recovery/dead_run.h"

#include <stdio.h>

/* What the nodes have had to say. Starts out zeroed; its owner frees the text. */
struct deferred_report {
    uint64_t flaws; /* restored_flaws */
    char *text;
    size_t length;
};

/* Restores the part's drafts if it lies here, and adds what came of that, on whichever node, to the report.
 * Returns 1 if another node has yet to. */
int deferred_restore(const struct dead_run *run, const struct part *part, struct deferred_report *report);

/* Tells the user, and takes the folders' marks off unless drafts may be lost. Returns 1 if anything is lost,
 * or is not where the user expects it. */
int deferred_finish(const struct dead_run *run, const struct deferred_report *report, FILE *out);
