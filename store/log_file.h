/* Reads from a log that lies outside DRAM. No byte is handed on before its checksum has matched. */
#pragma once

#include "store/record.h"

#include <limits.h>

#define READER_WAYS 32

/* What is remembered of one chunk: its records, and the data of the last one that was read in part. */
struct chunk_memo {
    int fd;
    uint64_t chunk;
    uint64_t version;
    struct record *records;
    uint32_t count;
    uint32_t bounced; /* The number of the record whose data is in `bounce`, plus 1; or 0. */
    char *bounce;
};

/* Starts out zeroed; one thread uses it at a time. */
struct log_reader {
    struct chunk_memo ways[READER_WAYS];
};

/* Bytes of a file that lie back to back in one chunk of a log. */
struct log_span {
    int fd;
    uint64_t position; /* In the log's file. */
    uint64_t length;
    uint64_t file;
    uint64_t offset;  /* In the user's file. */
    uint64_t version; /* Differs from the last read's if the chunk may have been reused since. */
};

/* -ERR_DAMAGED if the bytes are damaged, or the log no longer holds that part of that file there. */
int log_read(struct log_reader *reader, struct log_span span, char *into);

void log_reader_release(struct log_reader *reader);

/* Stores records `first` and on of the chunk at `chunk_position`. */
int log_write_records(int fd, uint64_t chunk_position, uint32_t first, const struct record *records,
                      uint32_t count);

/* The path of a server's log in a tier's folder. */
void log_file_path(char path[PATH_MAX], const char *folder, uint64_t run, int server, const char *tier);

/* Most records that one call may store. */
#define RECORD_BATCH 64
