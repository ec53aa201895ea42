/* The folders below one deferred folder, as a dead server's journal has them. */
#pragma once

#include "recovery/part.h"

struct noted_folder;

/* Starts out zeroed, but for the first two fields. */
struct folder_table {
    const char *root; /* The deferred folder's path. */
    uint64_t run;
    struct noted_folder *folders;
    uint64_t made;
    char *diverted; /* One that went beside its name, or NULL. */
};

/* -ERR_DAMAGED and -ERR_LATER_FORMAT are as for a catalog. */
int folder_table_parse(struct folder_table *table, const void *journal, size_t length);

/* Takes a rename that another server had begun, unless the table has it or a later one. */
void folder_table_add_move(struct folder_table *table, const struct catalog_entry *move);

/* Makes the folder if need be, and those above it, and gives its path. -ERR_DAMAGED if the table leads
 * nowhere. */
int folder_table_make(struct folder_table *table, uint64_t id, char path[PATH_MAX]);

/* Makes those that this server had made, except scratch. */
int folder_table_make_own(struct folder_table *table, int rank);

void folder_table_free(struct folder_table *table);
