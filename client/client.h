/* A process's link to the cache. Needs libc and pthreads only.
 *
 * Every call is thread-safe, and returns 0 or an error (common/error.h); `explanation` (common/log.h) then
 * has the cause and the next step. When the server is dead, calls give -EIO. Nothing here exits, aborts or
 * handles a signal. */
#pragma once

#include "client/keeper.h"
#include "common/piece.h"
#include "common/settings.h"
#include "protocol/terms.h"

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct client;
struct client_file;

struct client_identity {
    enum client_role role;
    uint64_t job;                /* Random, and the same on all ranks of one MPI_COMM_WORLD. */
    uint32_t rank;               /* The rank in that world. */
    uint32_t node_rank;          /* Among the job's ranks on this node; picks one of the node's servers. */
    uint32_t node_size;          /* The job's ranks on this node. */
    const struct keeper *keeper; /* NULL for plain libc. */
    uint64_t origin;             /* 0 unless a bridge acts for a remote process. */
};

/* Waits up to `patience` seconds for the server to start. On a node without one it goes through a bridge, if
 * the instance has any. -ECONNREFUSED if none does, -EPROTO if it is of another protocol version. Copies
 * `settings`. */
int client_connect(const struct settings *settings, const struct client_identity *identity, double patience,
                   struct client **client);

/* Turns a ROLE_POSIX client into that of a rank. It then has one more user, who has to call
 * `client_disconnect`. */
int client_enlist(struct client *client, const struct client_identity *identity);

/* The process is ending normally: the files of that kind that it leaves open will count as closed. */
void client_end_normally(struct client *client, enum file_kind kind);

/* The process is ending with another status. Its captured files count as never closed, but nobody is told. */
void client_end_in_failure(struct client *client);

/* With `wait_at_exit`, waits until the files that it has written are on disk, and says so if that is slow.
 * Gives up, with a warning, on a flush that fails or stalls. It is enough that the leader of an open waits,
 * unless the process `is_failing`: the launcher would then end the others. */
void client_await_own_files(struct client *client, bool is_failing);

/* Leaves the instance and frees the client, unless it has another user. Files still open count as never
 * closed; what was written to them is kept. Takes NULL. */
void client_disconnect(struct client *client);

/* For the child of a fork: gives up the cache's memory. The client cannot be used afterwards. */
void client_unmap(struct client *client);

/* Whether this thread may hold one of the client's locks, and so is in a signal handler that has interrupted
 * a call. Then it may call only `client_demote`, and what only returns a field. */
bool client_is_interrupted(struct client *client);

/* Whether the server takes reads and writes. Not for a ROLE_TOOL client. */
bool client_is_live(const struct client *client);

/* Whether its connections have broken. No other thread may be in a call. */
bool client_has_lost_server(struct client *client);

/* Whether it goes through a bridge. */
bool client_is_remote(const struct client *client);

/* Its settings, with the server's values where it had only the defaults. */
const struct settings *client_settings(const struct client *client);

int client_server(const struct client *client); /* The rank of this process's server. */
int client_server_count(const struct client *client);
uint64_t client_run(const struct client *client); /* The run's id, as it stands in the instance's marks. */

/* Files. Of the ranks that open a file together, one leads: it calls `client_open` and passes the ticket to
 * the others, which call `client_join`. They close first, and it closes last. */

struct open_request {
    const char *path;
    unsigned flags;
    mode_t permissions;              /* Before the umask. */
    const struct settings *settings; /* With this file's hints: flush, tier, consistency, laminate, copies. */
    struct stripe_hints stripes;
    const uint16_t *servers; /* Of all ranks that will join, each once; NULL if it is only this process's. */
    size_t server_count;
    bool alone; /* No rank will join. */
    enum file_kind kind;
    bool stays_demoted; /* Without this, an open for writing promotes a demoted file if it can. */
    const int *found;   /* For a bridge: the real file, which the remote process has been allowed to open. */
    bool coupled;       /* Set by client/workflow.c. */
};

/* -ERR_NOT_CACHEABLE if the path is not a regular file (/dev/null, say): do plain I/O. -EBUSY for another
 * instance's mark. Otherwise the errors of open(2). */
int client_open(struct client *client, const struct open_request *request, struct client_file **file);

/* At most TICKET_MAX plain bytes, which last as long as the file is open. */
#define TICKET_MAX 8192
const void *client_ticket(const struct client_file *file, size_t *length);

int client_join(struct client *client, const char *path, const void *ticket, size_t length,
                struct client_file **file);

/* Frees `file`, whatever it returns. With flush=sync the leader's close waits for the disk, and with two
 * copies for the partners. */
int client_close(struct client_file *file);

/* Writes all the pieces, or fails. */
int client_write(struct client_file *file, const struct piece *pieces, size_t count);

/* One write that is given in several parts, so that it takes one commit. It starts as NEW_WRITE_SERIES. */
struct write_series {
    uint64_t lowest_unleased; /* The lowest stamp that needs a commit; UINT64_MAX for none. */
    uint64_t uncommitted_end; /* Where the last batch ended in the file, if it needs one. Else 0. */
    uint64_t conflict;        /* The highest that commits between the batches have named. */
};

#define NEW_WRITE_SERIES ((struct write_series){.lowest_unleased = UINT64_MAX})

/* Other nodes may see the parts only after `client_end_series`, which must follow an error too. If that sets
 * `*again`, the caller writes all parts once more, as a new series whose `*again` it ignores. A part
 * without a series is a whole write. */
int client_write_part(struct client_file *file, struct write_series *series, const struct piece *pieces,
                      size_t count);
int client_end_series(struct client_file *file, const struct write_series *series, bool *again);

/* Writes pieces that follow each other at the end of the file, in one step for all processes. Sets their
 * offsets. -ERR_DEMOTED leaves it to the caller. */
int client_append(struct client_file *file, struct piece *pieces, size_t count);

/* Reads the pieces in order, and stops at the first byte past the end of the file. Holes are zeros.
 * `done` gets the number of bytes read. */
int client_read(struct client_file *file, const struct piece *pieces, size_t count, uint64_t *done);

int client_size(struct client_file *file, uint64_t *size);

/* One rank calls it. With `grow_only`, a larger file stays as it is. */
int client_resize(struct client_file *file, uint64_t size, bool grow_only);

/* MPI_File_sync is: every rank calls `client_publish`; all agree on the highest `clock`; every rank calls
 * `client_sync` with it; a barrier. The leader's `client_sync` waits as its close would. */
int client_publish(struct client_file *file, uint64_t *clock);
int client_sync(struct client_file *file, uint64_t clock);

/* The pointer that the ranks of one open share. It starts at 0. `before` gets its value before the add. */
int client_pointer_add(struct client_file *file, int64_t amount, int64_t *before);
int client_pointer_set(struct client_file *file, int64_t value);

/* Atomic mode: one holder at a time among the ranks of one open. A holder's death unlocks. Writes made under
 * the lock are visible everywhere at the unlock, in any consistency mode. */
int client_lock(struct client_file *file);
int client_unlock(struct client_file *file);

/* Returns when the disk has all of the file, and no process will write it through the cache any more. The
 * calls above go on working, on the disk's copy. Succeeds too if the servers have stopped, and have left the
 * file whole. */
int client_demote(struct client_file *file);
bool client_is_demoted(const struct client_file *file);

/* Whether the disk may be behind. */
bool client_is_marked(const struct client_file *file);

/* The real file, open in some way, until the close. */
int client_descriptor(const struct client_file *file);

/* The layout that the file has on Lustre; zeros if it has none yet or is elsewhere. */
struct stripe_hints client_stripes(const struct client_file *file);

/* Unlinks `path`, and drops its cached bytes if that was its last name and nobody has it open. */
int client_delete(struct client *client, const char *path);

/* The next calls are for any file, open in the cache or not. `fd` is the real file; O_PATH will do. All
 * succeed, and do nothing, for a file that the cache does not know. */

struct cached_file {
    bool known;
    bool marked;     /* The disk may be behind. */
    bool is_version; /* The disk's copy may be part of a checkpoint. */
    bool has_time;   /* The cache has a newer modification time than the disk. */
    uint64_t size;
    int64_t mtime_ns;
};

/* `state` may be NULL. */
int client_act(struct client *client, int fd, enum file_action action, uint64_t argument,
               struct cached_file *state);

/* A folder was renamed, or with `exchanged` has swapped places with another. Both paths are absolute, without
 * symbolic links. The servers note anew where their dirty files are. */
int client_folder_renamed(struct client *client, const char *from, const char *to, bool exchanged);

/* A file was written past the cache. `call` is what demoted it, or empty. */
void client_note_bypassed(struct client *client, const char *path, uint64_t size, const char *call);

/* The rest concern the whole instance. */

/* Waits for all files. With `start`, flushes those in manual mode too, and tries failed ones again. The
 * explanation names each file that did not arrive. */
int client_flush_all(struct client *client, bool start);

/* Flushes all, and ends the servers. If a file cannot be flushed they go on, unless `discard` drops every
 * dirty byte, or `leave` has them exit and keep their logs for `univistor recover`. */
int client_stop(struct client *client, bool discard, bool leave);

/* Has the first server of the instance with that folder call the roll (server/api/roll_call.h). Returns how
 * many servers are silent, or an error. */
int client_call_roll(const char *folder);

/* Returns when the server has ended. */
void client_await_end(struct client *client);

/* The JSON text of `univistor status --json`; the caller frees it. Without `files`, that list is left out.
 * docs/commands.md has the fields. */
int client_status(struct client *client, bool files, char **json);

/* Reading the clock would slow small calls, so only some are timed. Returns how many calls this one stands
 * for, or 0. */
unsigned client_timing_weight(uint64_t bytes);

/* Counts the time of an I/O call that stands for `weight` of them, for "totals". No message. */
void client_count_blocked(struct client *client, double seconds, unsigned weight);
