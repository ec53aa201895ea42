#include "store/appender.h"

#include "common/stamp.h"
#include "common/whole_io.h"
#include "store/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define GATHER_BYTES (256 * KIB)
#define PAGE_BYTES (4 * KIB)
#define ALIGN_FIRST_FROM 512
#define ALIGN_LATER_FROM (256 * KIB)

void appender_open(struct appender *appender, uint64_t run, uint64_t address, uint32_t generation,
                   char *memory, int fd, uint64_t position)
{
    appender->open = true;
    appender->run = run;
    appender->address = address;
    appender->generation = generation;
    appender->memory = memory;
    appender->fd = fd;
    appender->position = position;
    appender->used = appender->pending_length = 0;
    appender->stored = appender->batched = 0;
}

static uint64_t room(const struct appender *appender)
{
    return chunk_room(appender->used, appender->stored + appender->batched);
}

bool appender_is_full(const struct appender *appender)
{
    return room(appender) == 0;
}

/* The front of what is left of `runs` that one record of at most `limit` bytes can describe. */
static struct piece next_part(const struct piece *runs, uint64_t done, uint64_t limit)
{
    struct piece part = piece_front(runs, done, limit);
    const uint64_t in_range = LEASE_BYTES - part.offset % LEASE_BYTES;

    if (part.count > 1)
        part.count =
            part.length > in_range ? 1 : min_u64(part.count, (in_range - part.length) / part.stride + 1);
    part.length = min_u64(part.length, in_range);
    return part;
}

/* Skips less than a page, so that the next run has the same place in a page of DRAM as in a page of its file.
 * The flush can then write it, and all that continues it, without a copy. */
static void align_with_file(struct appender *appender, const struct piece *runs, uint64_t done)
{
    if (runs->length < (appender->used == 0 ? ALIGN_FIRST_FROM : ALIGN_LATER_FROM))
        return;
    const uint64_t gap = (piece_front(runs, done, 1).offset - appender->used) % PAGE_BYTES;
    if (room(appender) >= 2 * PAGE_BYTES)
        appender->used += gap;
}

static void copy_to_dram(char *to, const struct piece *part)
{
    const uint64_t length = part->length * part->count;

    if (part->count > 1 && part->memory_stride != (int64_t)part->length) {
        for (uint64_t i = 0; i < part->count; i++)
            stream_copy(to + i * part->length, part->memory + (int64_t)i * part->memory_stride, part->length);
    } else if (length < SHORT_COPY_BYTES) {
        short_copy(to, part->memory, length);
    } else {
        stream_copy(to, part->memory, length);
    }
}

/* Adds the part's bytes to the data that waits to be written, and points to them; to NULL if the batch must
 * be stored first. */
static int make_pending(struct appender *appender, const struct piece *part, const char **bytes)
{
    uint64_t length = part->length * part->count;
    bool in_one_stretch = part->count == 1 || part->memory_stride == (int64_t)part->length;

    *bytes = NULL;
    if (appender->pending_length == 0)
        appender->pending = part->memory;
    bool gathering = appender->gather && appender->pending == appender->gather;
    if (in_one_stretch && !gathering && appender->pending + appender->pending_length == part->memory) {
        *bytes = part->memory;
    } else if (appender->pending_length + length <= GATHER_BYTES) {
        if (!appender->gather) {
            appender->gather = malloc(GATHER_BYTES);
            if (!appender->gather)
                return -ENOMEM;
        }
        if (!gathering)
            memcpy(appender->gather, appender->pending, appender->pending_length);
        appender->pending = appender->gather;
        char *to = appender->gather + appender->pending_length;
        for (uint64_t i = 0; i < part->count; i++)
            memcpy(to + i * part->length, part->memory + (int64_t)i * part->memory_stride, part->length);
        *bytes = to;
    } else {
        return 0;
    }
    appender->pending_length += length;
    return 0;
}

int appender_add(struct appender *appender, uint64_t file, const struct piece *runs, uint64_t *done)
{
    while (*done < runs->length * runs->count && appender->batched < RECORD_BATCH) {
        if (appender->memory)
            align_with_file(appender, runs, *done);
        uint64_t limit = room(appender);
        if (limit == 0)
            break;
        struct piece part = next_part(runs, *done, appender->memory ? limit : min_u64(limit, SUMMED_BYTES));
        uint64_t length = part.length * part.count;
        uint32_t sum = 0;

        if (appender->memory) {
            __builtin_prefetch(appender->memory + record_position(appender->stored + appender->batched), 1);
            copy_to_dram(appender->memory + appender->used, &part);
        } else {
            const char *bytes;
            int error = make_pending(appender, &part, &bytes);
            if (error || !bytes)
                return error;
            sum = (uint32_t)checksum(bytes, length);
        }
        appender->batch[appender->batched++] = (struct record){
            .file = file,
            .offset = part.offset,
            .address = appender->address + appender->used,
            .stride = part.count > 1 ? part.stride : 0,
            .length = (uint32_t)part.length,
            .count = (uint32_t)part.count,
            .data_sum = sum,
            .generation = appender->generation,
        };
        appender->used += length;
        *done += length;
    }
    return 0;
}

int appender_store(struct appender *appender, uint64_t stamp)
{
    for (uint32_t i = 0; i < appender->batched; i++) {
        appender->batch[i].stamp = stamp;
        record_sign(&appender->batch[i]);
    }
    if (appender->memory) {
        /* Streaming stores are weakly ordered: fence before a record makes them visible. */
        stream_fence();
        for (uint32_t i = 0; i < appender->batched; i++)
            record_store(appender->memory + record_position(appender->stored + i), &appender->batch[i]);
        return 0;
    }
    int error = appender_write_data(appender);
    return error ? error
                 : log_write_records(appender->fd, appender->position, appender->stored, appender->batch,
                                     appender->batched);
}

/* The new header voids the records of earlier generations, whose data is about to be overwritten. */
static int write_header(const struct appender *appender)
{
    const struct chunk_header header = chunk_header_make(appender->run, appender->generation);

    return write_fully(appender->fd, &header, sizeof header, appender->position + CHUNK_HEADER_AT);
}

int appender_write_data(struct appender *appender)
{
    uint64_t length = appender->pending_length;

    appender->pending_length = 0;
    if (length == 0)
        return 0;
    int error = length == appender->used ? write_header(appender) : 0;
    return error ? error
                 : write_fully(appender->fd, appender->pending, length,
                               appender->position + appender->used - length);
}

void appender_advance(struct appender *appender)
{
    appender->stored += appender->batched;
    appender->batched = 0;
}

void appender_release(struct appender *appender)
{
    free(appender->gather);
    appender->gather = NULL;
    appender->open = false;
}
