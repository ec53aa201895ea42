/* What runs have left in this node's instance folders. */
#pragma once

#include "recovery/part.h"

struct leftover {
    uint64_t run;
    int rank;
    char *folder;
};

struct leftovers {
    struct leftover *all; /* Each server with a catalog, once, by run and rank. */
    size_t count;
    int error; /* Unless it is 0, it says why the list may be incomplete. */
};

void leftovers_add_run_dir(struct leftovers *leftovers, const char *run_dir);
void leftovers_add_folder(struct leftovers *leftovers, const char *folder);
void leftovers_free(struct leftovers *leftovers);

/* Whether its server runs. */
bool leftover_is_alive(const struct leftover *leftover);

/* Whether its server has been killed or has crashed, but still counts as running. A thread that waits for a
 * slow disk outlasts the others, and keeps the locks of the process. */
bool leftover_is_dying(const struct leftover *leftover);

/* Waits for any other recovery of it, and reads its catalog. -ENOENT if that has removed it. */
int leftover_load(const struct leftover *leftover, struct part *part);

/* Notes in its catalog that none of its files needs the logs any more. */
void leftover_drop_files(struct part *part);

/* Follows `leftover_drop_files`. Removes the part's logs, and its instance's folder if nothing else is there.
 */
void leftover_remove(const struct part *part);
