#include "recovery/part.h"

#include "common/direct_calls.h"
#include "common/stamp.h"
#include "common/whole_io.h"
#include "store/names.h"

#define FIRST_LOOK (16 * KIB) /* Most chunks have few records. */

static struct noted_file *find_file(const struct part *part, uint64_t id)
{
    struct noted_file *file;

    HASH_FIND(hh, part->files, &id, sizeof id, file);
    return file;
}

const struct noted_file *part_noted(const struct part *part, uint64_t file)
{
    return find_file(part, file);
}

static int append(struct part *part, const struct catalog_entry *entry, const char *text)
{
    if (!part->takes_notes)
        return 0;
    /* The server may have died in the middle of an entry. */
    int error = direct_result(ftruncate(part->file.fd, (off_t)part->file.length));
    return error ? error : catalog_append(&part->file, entry, text);
}

int part_note(struct part *part, const struct catalog_entry *entry)
{
    return append(part, entry, NULL);
}

int part_note_about(struct part *part, const struct noted_file *file, const struct catalog_entry *entry)
{
    const struct catalog_entry open = {.kind = CATALOG_OPEN,
                                       .value = (uint16_t)file->mode,
                                       .text_length = (uint32_t)strlen(file->path),
                                       .file = file->id,
                                       .key = file->key};
    const int error = find_file(part, file->id) ? 0 : append(part, &open, file->path);

    return error ? error : part_note(part, entry);
}

struct borrower *part_borrower(struct part *part, int rank)
{
    size_t i = 0;

    while (i < part->borrower_count && part->borrowers[i].rank != rank)
        i++;
    if (i == part->borrower_count)
        APPEND(part->borrowers, part->borrower_count, (struct borrower){.rank = rank});
    return &part->borrowers[i];
}

static void note_open(struct part *part, const struct catalog_entry *entry, const char *path)
{
    struct noted_file *file = find_file(part, entry->file);

    if (!file) {
        file = NEW(struct noted_file);
        file->id = entry->file;
        HASH_ADD(hh, part->files, id, sizeof file->id, file);
    }
    if (file->dropped) {
        file->disk.kind = 0;
        file->time = (struct file_time){0};
        file->copy = COPY_UNKNOWN;
        file->lender_count = 0;
    }
    if (file->copy == COPY_WHOLE)
        file->copy = COPY_SYNCED;
    file->key = entry->key;
    file->path = path;
    file->mode = entry->value;
    file->flushed = max_u64(file->flushed, entry->stamp);
    file->dropped = file->closed = false;
}

static void note_change(struct noted_file *file, const struct catalog_entry *entry, const char *text)
{
    switch (entry->kind) {
    case CATALOG_MEMBERS:
        file->members = (const uint16_t *)text;
        file->member_count = entry->text_length / sizeof *file->members;
        break;
    case CATALOG_TRUNCATE:
        APPEND(file->truncations, file->truncation_count, *entry);
        break;
    case CATALOG_FLUSHED:
        file->flushed = max_u64(file->flushed, entry->stamp);
        break;
    case CATALOG_RENAME:
        file->path = text;
        break;
    case CATALOG_DISK:
        file->disk = *entry;
        break;
    case CATALOG_TIME:
        file->time = (struct file_time){(int64_t)entry->stamp, entry->mtime_ns};
        break;
    case CATALOG_COPIED:
        file->copy = entry->value ? COPY_WHOLE : COPY_SYNCED;
        file->partner = entry->stamp;
        break;
    case CATALOG_OVERFLOW:
        APPEND(file->lenders, file->lender_count, entry->stamp);
        break;
    case CATALOG_CLOSED:
        file->closed = true;
        break;
    default:
        file->dropped |= entry->kind == CATALOG_DROPPED;
    }
}

static int note(void *arg, const struct catalog_entry *entry, const char *text)
{
    struct part *part = arg;
    struct noted_file *file = find_file(part, entry->file);
    bool has_path = entry->kind == CATALOG_OPEN || entry->kind == CATALOG_RENAME ||
                    entry->kind == CATALOG_LOG || entry->kind == CATALOG_INDEX ||
                    entry->kind == CATALOG_DEFERRED;

    if ((has_path && (!strchr(text, '/') || entry->text_length >= PATH_MAX)) || entry->size > OFFSET_LIMIT)
        return -ERR_DAMAGED;
    if (entry->kind == CATALOG_START) {
        if (entry->size == 0 || entry->size > MAX_SERVERS)
            return -ERR_DAMAGED;
        part->server_count = entry->size;
        part->instance = text;
    } else if (entry->kind == CATALOG_LOG && entry->value < TIER_COUNT) {
        part->logs[entry->value] = (struct part_log){text, entry->stamp, entry->size, entry->file, -1};
    } else if (entry->kind == CATALOG_INDEX) {
        part->index = text;
    } else if (entry->kind == CATALOG_BORROWER) {
        part_borrower(part, (int)(entry->stamp % MAX_SERVERS));
    } else if (entry->kind == CATALOG_DEFERRED) {
        part->deferred[entry->value % MOST_DEFERRED] = text;
    } else if (entry->kind == CATALOG_FOLDER) {
        part->last_moves[entry->value % MOST_DEFERRED] = entry;
    } else if (entry->kind == CATALOG_OPEN) {
        note_open(part, entry, text);
    } else if (file) {
        note_change(file, entry, text);
    }
    part->parsed_length = (size_t)(text - part->catalog) + round_up(entry->text_length + 1, 8);
    return 0;
}

int part_parse_catalog(struct part *part, char *bytes, size_t length)
{
    part->known = true;
    part->catalog = bytes;
    part->catalog_length = length;
    int error = catalog_parse(bytes, length, note, part);
    if (error == -ERR_DAMAGED)
        part->flaws |= PART_DAMAGED;
    return error == -ERR_DAMAGED ? 0 : error;
}

static bool is_of_chunk(const struct record *record, uint64_t address, const struct chunk_header *header)
{
    return record->generation == header->generation && record->address / CHUNK_BYTES == address / CHUNK_BYTES;
}

/* A kill can leave the last record half stored. A bad one with a good one after it is damage. */
bool part_scan_chunk(struct part *part, uint64_t address, const char *end_of_chunk, size_t length)
{
    const struct chunk_header *header = (const struct chunk_header *)(end_of_chunk + length) - 1;
    const struct record *lowest = (const struct record *)end_of_chunk;
    const struct record *first = (const struct record *)header - 1;

    for (const struct record *record = first; record > lowest; record--) {
        const struct record *next = record - 1;

        if (!record_is_valid(record) || !is_of_chunk(record, address, header)) {
            bool was_stored =
                !record_is_valid(record) && (record->generation == header->generation ||
                                             record->address + record_bytes(record) == next->address);
            if (!was_stored || !record_is_valid(next) || !is_of_chunk(next, address, header))
                return false;
            part->flaws |= PART_DAMAGED;
            continue;
        }
        const struct noted_file *file = find_file(part, record->file);
        if (stamp_server(record->stamp) != part->rank
                ? part->borrower_count > 0 && record->stamp != 0
                : file && !file->dropped && record->stamp > file->flushed)
            APPEND(part->records, part->record_count, *record);
    }
    return true;
}

static int scan_chunk_at(struct part *part, const struct part_log *log, uint64_t position, char *buffer)
{
    const size_t before = part->record_count;

    for (uint64_t length = FIRST_LOOK;; length = CHUNK_BYTES) {
        int64_t got = read_fully(log->fd, buffer, length, position + CHUNK_BYTES - length);
        if (got < (int64_t)length)
            return got < 0 ? (int)got : 0;
        int error = chunk_header_check((const struct chunk_header *)(buffer + length) - 1, part->run);
        if (error == -ERR_DAMAGED)
            part->flaws |= PART_DAMAGED;
        if (error)
            return error == -ERR_LATER_FORMAT ? error : 0;
        part->record_count = before;
        if (!part_scan_chunk(part, log->address + position, buffer, length) || length == CHUNK_BYTES)
            return 0;
    }
}

static int open_log(struct part_log *log)
{
    log->fd = direct_open(AT_FDCWD, log->path, O_RDONLY, 0);
    /* It may be on a file system that is not mounted yet. */
    if (log->fd < 0)
        return explain(log->fd,
                       "cannot read the log %s: %s. If it is gone for good, give this host to --lost",
                       log->path, error_text(log->fd));
    return 0;
}

static int scan_log(struct part *part, struct part_log *log, char *buffer, bool give_up)
{
    struct stat status;
    int error = open_log(log);

    if (error == -ENOENT && give_up) {
        part->flaws |= PART_DAMAGED;
        return 0;
    }
    error = error ? error : direct_fstat(log->fd, &status);
    if (!error && (uint64_t)status.st_size < log->least_length)
        part->flaws |= PART_DAMAGED;
    for (uint64_t at = 0; !error && at < min_u64((uint64_t)status.st_size, log->capacity); at += CHUNK_BYTES)
        error = scan_chunk_at(part, log, at, buffer);
    return error;
}

static int read_catalog_copy(const struct part *part, struct borrower *borrower)
{
    char path[PATH_MAX];

    catalog_copy_path(path, part->folder, part->run, part->rank, borrower->rank);
    const int fd = direct_open(AT_FDCWD, path, O_RDONLY, 0);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    const int error = read_whole_file(fd, &borrower->catalog, &borrower->length);
    close(fd);
    return error;
}

int part_scan_logs(struct part *part, bool give_up)
{
    const struct noted_file *file = part->files;
    int error = 0;

    while (file && file->dropped)
        file = file->hh.next;
    if (!file && part->borrower_count == 0)
        return 0;
    for (size_t i = 0; !error && part->folder && i < part->borrower_count; i++)
        error = read_catalog_copy(part, &part->borrowers[i]);
    char *buffer = must_have(malloc(CHUNK_BYTES));
    for (struct part_log *log = part->logs; !error && log < part->logs + TIER_COUNT; log++)
        error = log->path && log->capacity > 0 ? scan_log(part, log, buffer, give_up) : 0;
    free(buffer);
    return error;
}

static bool has_records_in(const struct part *part, const struct part_log *log)
{
    for (size_t i = 0; i < part->record_count; i++) {
        if (part->records[i].address - log->address < log->capacity)
            return true;
    }
    return false;
}

int part_open_logs(struct part *part)
{
    int error = 0;

    for (struct part_log *log = part->logs; !error && log < part->logs + TIER_COUNT; log++)
        error = log->path && has_records_in(part, log) ? open_log(log) : 0;
    return error;
}

int part_read(struct part *part, uint64_t file, const struct extent *piece, char *into)
{
    const bool is_lent = piece->address >= ADDRESS_LOANED;
    const uint64_t address = is_lent ? piece->address % ((uint64_t)1 << LENDABLE_BITS) : piece->address;
    const uint64_t length = piece->length;

    for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
        const struct part_log *log = &part->logs[tier];

        if (!log->path || address < log->address || address - log->address >= log->capacity)
            continue;
        if (tier != TIER_DRAM || is_lent)
            return log_read(
                &part->reader,
                (struct log_span){log->fd, address - log->address, length, file, piece->offset, 0}, into);
        int64_t got = read_fully(log->fd, into, length, address - log->address);
        return got < 0 ? (int)got : (uint64_t)got < length ? -ERR_DAMAGED : 0;
    }
    return -ERR_DAMAGED;
}

static int by_file(const void *key, const void *element)
{
    uint64_t wanted = *(const uint64_t *)key;
    uint64_t file = ((const struct replay *)element)->file;

    return (wanted > file) - (wanted < file);
}

const struct replay *part_replay(const struct part *part, uint64_t file)
{
    return part->replays ? bsearch(&file, part->replays, part->replay_count, sizeof *part->replays, by_file)
                         : NULL;
}

void part_free(struct part *part)
{
    struct noted_file *file = part->files;

    HASH_CLEAR(hh, part->files);
    for (struct noted_file *next; file; file = next) {
        next = file->hh.next;
        free(file->truncations);
        free(file->lenders);
        free(file);
    }
    for (int tier = 0; tier < TIER_COUNT; tier++) {
        if (part->logs[tier].path && part->logs[tier].fd >= 0)
            close(part->logs[tier].fd);
    }
    if (part->folder)
        close(part->file.fd);
    log_reader_release(&part->reader);
    for (size_t i = 0; i < part->borrower_count; i++)
        free(part->borrowers[i].catalog);
    free(part->borrowers);
    free(part->folder);
    free(part->catalog);
    free(part->records);
    free(part->replays);
    *part = (struct part){.rank = part->rank, .run = part->run};
}
