#include "store/log_file.h"

#include "common/whole_io.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t start_of(const struct record *record)
{
    return record->address % CHUNK_BYTES;
}

static uint64_t end_of(const struct record *record)
{
    return start_of(record) + record_bytes(record);
}

/* Loads the chunk's records until they cover its first `end` bytes. */
static int load_records(struct chunk_memo *memo, uint64_t end)
{
    struct record batch[RECORD_BATCH];

    for (;;) {
        uint64_t covered = memo->count ? end_of(&memo->records[memo->count - 1]) : 0;
        if (covered >= end)
            return 0;
        if ((memo->count + RECORD_BATCH + 1) * sizeof(struct record) > CHUNK_BYTES)
            return -ERR_DAMAGED;
        struct record *grown = realloc(memo->records, (memo->count + RECORD_BATCH) * sizeof *grown);
        if (!grown)
            return -ENOMEM;
        memo->records = grown;
        uint64_t at = memo->chunk * CHUNK_BYTES + record_position(memo->count + RECORD_BATCH - 1);
        int64_t got = read_fully(memo->fd, batch, sizeof batch, at);
        if (got != (int64_t)sizeof batch)
            return got < 0 ? (int)got : -ERR_DAMAGED;
        for (int i = RECORD_BATCH - 1; i >= 0; i--) {
            if (!record_is_valid(&batch[i]) || start_of(&batch[i]) != covered ||
                record_bytes(&batch[i]) > SUMMED_BYTES ||
                (memo->count > 0 && batch[i].generation != grown[0].generation))
                return covered >= end ? 0 : -ERR_DAMAGED;
            grown[memo->count++] = batch[i];
            covered = end_of(&batch[i]);
        }
    }
}

static const struct record *find_record(const struct chunk_memo *memo, uint64_t at)
{
    uint32_t low = 0;
    uint32_t high = memo->count - 1;

    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (end_of(&memo->records[middle]) <= at)
            low = middle + 1;
        else
            high = middle;
    }
    return &memo->records[low];
}

static bool holds(const struct record *record, uint64_t at, uint64_t file, uint64_t offset)
{
    uint64_t skip = at - start_of(record);

    return record->file == file &&
           record->offset + skip / record->length * record->stride + skip % record->length == offset;
}

/* Reads all the data of the records from `first` to `last`. */
static int read_whole(const struct chunk_memo *memo, const struct record *first, const struct record *last,
                      char *into)
{
    uint64_t length = end_of(last) - start_of(first);
    int64_t got = read_fully(memo->fd, into, length, memo->chunk * CHUNK_BYTES + start_of(first));

    if (got != (int64_t)length)
        return got < 0 ? (int)got : -ERR_DAMAGED;
    for (const struct record *record = first; record <= last; record++) {
        if ((uint32_t)checksum(into, record_bytes(record)) != record->data_sum)
            return -ERR_DAMAGED;
        into += record_bytes(record);
    }
    return 0;
}

static int read_part(struct chunk_memo *memo, const struct record *record, struct range part, char *into)
{
    if (!memo->bounce) {
        memo->bounce = malloc(SUMMED_BYTES);
        if (!memo->bounce)
            return -ENOMEM;
    }
    uint32_t number = (uint32_t)(record - memo->records) + 1;
    if (memo->bounced != number) {
        memo->bounced = 0;
        int error = read_whole(memo, record, record, memo->bounce);
        if (error)
            return error;
        memo->bounced = number;
    }
    memcpy(into, memo->bounce + (part.start - start_of(record)), part.end - part.start);
    return 0;
}

static int read_verified(struct chunk_memo *memo, struct log_span span, char *into)
{
    const uint64_t start = span.position % CHUNK_BYTES;
    const uint64_t end = start + span.length;
    int error = load_records(memo, end);

    for (uint64_t at = start; error == 0 && at < end;) {
        const struct record *first = find_record(memo, at);
        const struct record *last = first;

        if (!holds(first, at, span.file, span.offset + (at - start)))
            return -ERR_DAMAGED;
        if (at > start_of(first) || end < end_of(first)) {
            error =
                read_part(memo, first, (struct range){at, min_u64(end, end_of(first))}, into + (at - start));
        } else {
            while (end_of(last) < end && end_of(last + 1) <= end &&
                   holds(last + 1, end_of(last), span.file, span.offset + (end_of(last) - start)))
                last++;
            error = read_whole(memo, first, last, into + (at - start));
        }
        at = end_of(last);
    }
    return error;
}

int log_read(struct log_reader *reader, struct log_span span, char *into)
{
    uint64_t chunk = span.position / CHUNK_BYTES;
    struct chunk_memo *memo = &reader->ways[(chunk + (uint64_t)span.fd * 11) % READER_WAYS];

    if (memo->fd != span.fd || memo->chunk != chunk || memo->version != span.version) {
        memo->fd = span.fd;
        memo->chunk = chunk;
        memo->version = span.version;
        memo->count = memo->bounced = 0;
    }
    int error = read_verified(memo, span, into);
    if (error)
        memo->count = memo->bounced = 0;
    return error;
}

void log_reader_release(struct log_reader *reader)
{
    for (int i = 0; i < READER_WAYS; i++) {
        free(reader->ways[i].records);
        free(reader->ways[i].bounce);
        reader->ways[i] = (struct chunk_memo){0};
    }
}

int log_write_records(int fd, uint64_t chunk_position, uint32_t first, const struct record *records,
                      uint32_t count)
{
    struct record reversed[RECORD_BATCH];

    for (uint32_t i = 0; i < count; i++)
        reversed[count - 1 - i] = records[i];
    return write_fully(fd, reversed, count * sizeof *records,
                       chunk_position + record_position(first + count - 1));
}

void log_file_path(char path[PATH_MAX], const char *folder, uint64_t run, int server, const char *tier)
{
    snprintf(path, PATH_MAX, "%s/.univistor-%016" PRIx64 ".%d.%s", folder, run, server, tier);
}
