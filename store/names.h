/* The names of what a run of servers keeps in an instance's folder, and the locks on them that tell a live
 * server from a dead one. See docs/formats.md. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#define RUN_CATALOG "catalog"
#define RUN_POOL "pool"

/* FOLDER/RUN.RANK.KIND */
void run_file_path(char path[PATH_MAX], const char *folder, uint64_t run, int rank, const char *kind);
bool run_file_parse(const char *name, const char *kind, uint64_t *run, int *rank);

/* FOLDER/RUN.RANK.copy-BORROWER: the copy that server RANK keeps of another's catalog. */
void catalog_copy_path(char path[PATH_MAX], const char *folder, uint64_t run, int rank, int borrower);

/* FOLDER/RUN.RANK.names-TREE: the folder with a server's names and its journal, for one deferred folder. */
#define FOLDER_JOURNAL "folders"
void names_path(char path[PATH_MAX], const char *folder, uint64_t run, int rank, unsigned tree);
void names_remove(const char *folder, uint64_t run, int rank);

/* `kind` is LOCK_SH or LOCK_EX. -ERR_IN_USE if another process has it. */
int lock_at_once(int fd, int kind);

/* Makes the file if need be and locks it, waiting a second at most. Returns its descriptor, or -errno:
 * -ERR_IN_USE if another process has it. Whoever has the lock may delete the file. */
int lock_file(const char *path);

/* FOLDER/serverINDEX.KIND is the socket or the lock of a server's place in an instance's folder. Giving the
 * place up removes both, and the folder if that is then empty. */
void place_path(char path[PATH_MAX], const char *folder, int local_index, const char *kind);
void place_give_up(const char *folder, int local_index, int lock);
