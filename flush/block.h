/* Writing to the real file: in large aligned blocks, past the page cache where that pays. These calls block,
 * and any thread may make them. */
#pragma once

#include "common/range.h"

#include <stddef.h>

#define FLUSH_BLOCK_BYTES (4 * MIB)
#define FLUSH_ALIGNMENT 4096

/* A stretch of the file, of which only the runs are written. */
struct flush_block {
    char *bytes;        /* FLUSH_BLOCK_BYTES, aligned. */
    struct range range; /* Its start is aligned, and is that of `bytes`. */
    struct range *runs;
    size_t run_count;
};

struct flush_target {
    int fd;
    int direct; /* The same file with O_DIRECT, or -1. */
};

/* Opens the file `fd` for writing. And for direct I/O too, if its file system has that. */
int flush_target_open(struct flush_target *target, int fd);
void flush_target_close(struct flush_target *target);

/* Memory for a block of `bytes`, for the caller to free. NULL if there is none. */
char *flush_block_allocate(uint64_t bytes);

/* Sorts the runs and joins those that touch. Returns their bytes. */
uint64_t flush_block_tidy(struct flush_block *block);

int flush_block_write(const struct flush_target *target, const struct flush_block *block);

/* Syncs, and drops the file from the page cache, since the pool has its bytes. */
int flush_sync(int fd);

/* Ends a flush: makes the file at least `size` long, and syncs it. */
int flush_seal(int fd, uint64_t size);

/* Copies all of one open file to the start of another. */
int copy_file_content(int from, int to);
