/* A page store in LevelDB. It is scratch space: nothing is synced, and nothing is read from an earlier run.
 */
#pragma once

#include "metadata/extent_pager.h"

/* The database is made at `path` by the first put. Its first failure draws a warning. The calls
 * block. One thread may get while another puts and removes. */
int leveldb_store_create(const char *path, struct page_store *store);

/* Removes the database. Takes a store of all zeros. */
void leveldb_store_destroy(struct page_store *store);
