/* The process's settings, and its one connection to its server, from MPI_Init to MPI_Finalize. Thread-safe.
 */
#pragma once

#include "client/client.h"
#include "common/front.h"
#include "mpiio/team.h"

/* Called by all ranks at the end of MPI_Init. Connects them if the cache is switched on. */
void process_begin(void);

/* Whether the cache takes a file of this name, and the name without a driver's prefix. Other colons stay. */
bool name_is_for_cache(const char *name);
const char *name_as_path(const char *name);

/* The name to give to the MPI's own I/O. */
const char *name_without_own_prefix(const char *name);

/* Gives the process's settings; or NULL, with `error` set, if one is bad. */
const struct settings *process_settings(int *error);

/* Collective. Connects the ranks that are not yet. With no error and `connected` false, they fall back.
 * `coupled` says whether any has ENABLE_WORKFLOW. */
int process_connect(const struct team *team, bool *connected, bool *coupled);

/* NULL if there is no connection. */
struct client *process_client(void);

/* NULL unless the process has deferred folders. */
const struct deferred_calls *process_deferred(void);

/* The connection lasts while a cached file is open. */
void process_count_open_files(int change);

/* MPI_Finalize deletes the attributes of MPI_COMM_SELF, with which libraries close their files, newest first.
 * MPICH then goes on to those of MPI_COMM_WORLD, and still takes calls. */
#define LAST_COMMUNICATOR (INTERFACE_IS_MPICH ? MPI_COMM_WORLD : MPI_COMM_SELF)

/* Runs `action` when MPI_Finalize comes to that communicator. */
void at_finalize(MPI_Comm comm, MPI_Comm_delete_attr_function *action, void *argument);

/* Counts the time since `start`, from `seconds_now`, as blocked. */
void blocked_end(double start, unsigned weight);
