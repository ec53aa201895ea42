/* What runs have left in this node's instance folders. */
#pragma once

#include "recovery/part.h"

struct remnant {
    uint64_t run;
    int rank;
    char *folder;
};

struct remains {
    struct remnant *all; /* Each server with a catalog, once, by run and rank. */
    size_t count;
};

void remains_add_run_dir(struct remains *remains, const char *run_dir);
void remains_add_folder(struct remains *remains, const char *folder);
void remains_free(struct remains *remains);

/* Whether its server runs. */
bool remnant_is_alive(const struct remnant *remnant);

/* Waits for any other recovery of it, and reads its catalog. -ENOENT if that has removed it. */
int remnant_load(const struct remnant *remnant, struct part *part);

/* Removes its logs, and its instance's folder if nothing else is there. */
void remnant_remove(const struct part *part);
