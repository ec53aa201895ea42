/* A part as its node posts it on the board: its flaws, its catalog, its records, and its copies of other
 * catalogs. */
#pragma once

#include "recovery/part.h"

int summary_put(const struct part *part, const struct board *board);

/* Takes the bytes. On the part's own node it leaves out the catalog: that is read from its file there, and
 * has the notes of earlier steps. */
int summary_parse(struct part *part, char *bytes, size_t length);
