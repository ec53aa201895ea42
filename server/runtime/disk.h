/* The event thread makes no file-system call outside the run folder, not even `close` or `fstat`: it has a
 * worker make it. Each file system has a lane with workers of its own, so one that hangs delays only the
 * tasks that need it. */
#pragma once

#include "server/runtime/server.h"

/* The lane of a user's file is its device number. These are for all else. */
#define LANE_OF_TIER(tier) (UINT64_MAX - (uint64_t)(tier))
#define LANE_STATE_FOLDER LANE_OF_TIER(TIER_COUNT)
#define LANE_INDEX (LANE_STATE_FOLDER - 1)
#define LANE_STAGING (LANE_STATE_FOLDER - 2)
#define LANE_PROGRAMS (LANE_STATE_FOLDER - 3)
#define LANE_UNKNOWN (LANE_STATE_FOLDER - 4)

struct disk_job;

void disks_start(struct server *server);

/* Has a worker do `work`, which may touch nothing that the event thread changes meanwhile. */
struct disk_job *disk_begin(struct server *server, uint64_t lane, int (*work)(void *arg), void *arg);

/* Waits for the job and frees it. Passes on its result, and its explanation. */
int disk_end(struct disk_job *job);

/* Calls `disk_begin` and then `disk_end`. */
int disk_run(struct server *server, uint64_t lane, int (*work)(void *arg), void *arg);

/* The same, while no other job of the lane runs. */
int disk_run_alone(struct server *server, uint64_t lane, int (*work)(void *arg), void *arg);

/* Both have a worker close a file. Only `disk_close` waits for that. */
void disk_close(struct server *server, uint64_t lane, int fd);
void disk_close_later(struct server *server, uint64_t lane, int fd);
