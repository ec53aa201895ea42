/* Fills one chunk, in any tier: first the data, then the records that describe it. One thread uses it. */
#pragma once

#include "common/piece.h"
#include "store/log_file.h"

struct appender {
    bool open;
    uint64_t run;
    uint64_t address; /* The address of the chunk. */
    uint32_t generation;
    char *memory; /* The chunk, in DRAM. Else it is at `position` in `fd`. */
    int fd;
    uint64_t position;

    uint64_t used;
    uint32_t stored;  /* Records in the chunk before the batch. */
    uint32_t batched; /* Records whose data is appended, but which are not final yet. */
    struct record batch[RECORD_BATCH];

    /* Outside DRAM, the batch's data waits here, unless it is one stretch of the caller's memory. */
    const char *pending;
    uint64_t pending_length;
    char *gather;
};

/* Starts on an empty chunk. `memory` is NULL outside DRAM, where the header is written before the first data.
 */
void appender_open(struct appender *appender, uint64_t run, uint64_t address, uint32_t generation,
                   char *memory, int fd, uint64_t position);

/* Whether the chunk has no room worth using. */
bool appender_is_full(const struct appender *appender);

/* Appends from the front of `runs`, of which `*done` bytes were appended before, and adds to `*done`. Stops
 * when they are used up, the chunk is full, or the batch must be stored first. The memory must last until
 * `appender_store`. */
int appender_add(struct appender *appender, uint64_t file, const struct piece *runs, uint64_t *done);

/* Writes the batch's data, so that a stamp can be taken after the slow part. */
int appender_write_data(struct appender *appender);

/* Gives the batch's records this stamp and stores them, after their data. Can be repeated with a new stamp.
 * After an error the chunk takes no more. */
int appender_store(struct appender *appender, uint64_t stamp);

/* Ends the batch. */
void appender_advance(struct appender *appender);

void appender_release(struct appender *appender);
