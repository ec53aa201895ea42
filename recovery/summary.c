#include "recovery/summary.h"

#include "common/stamp.h"

#include <stdio.h>

/* Followed by the catalog, the records, and from format 3 on by the copies. */
struct summary_header {
    uint64_t flaws;
    uint64_t catalog_length;
    uint64_t record_count;
};

/* Followed by the copy of that server's catalog, padded to a multiple of 8. */
struct copy_header {
    uint64_t rank;
    uint64_t length;
};

static void put(FILE *out, const void *bytes, size_t length)
{
    static const char zeros[8];

    if (length > 0)
        fwrite(bytes, 1, length, out);
    fwrite(zeros, 1, round_up(length, 8) - length, out);
}

int summary_put(const struct part *part, const struct board *board)
{
    const struct summary_header header = {part->flaws, part->parsed_length, part->record_count};
    char *bytes;
    size_t length;
    FILE *out = must_have(open_memstream(&bytes, &length));

    put(out, &header, sizeof header);
    put(out, part->catalog, part->parsed_length);
    put(out, part->records, part->record_count * sizeof *part->records);
    for (size_t i = 0; i < part->borrower_count; i++) {
        const struct borrower *borrower = &part->borrowers[i];

        put(out, &(struct copy_header){(uint64_t)borrower->rank, borrower->length},
            sizeof(struct copy_header));
        put(out, borrower->catalog, borrower->length);
    }
    if (ferror(out) | fclose(out))
        fatal(-ENOMEM);
    const int error = board_put(board, POSTING_SUMMARY, part->rank, bytes, length);
    free(bytes);
    return error;
}

static int parse_copies(struct part *part, const char *bytes, size_t length)
{
    struct copy_header header;

    for (size_t at = 0; at < length; at += round_up(header.length, 8)) {
        if (length - at < sizeof header)
            return -ERR_DAMAGED;
        memcpy(&header, bytes + at, sizeof header);
        at += sizeof header;
        if (header.rank >= MAX_SERVERS || header.length > length - at)
            return -ERR_DAMAGED;
        struct borrower *borrower = part_borrower(part, (int)header.rank);
        free(borrower->catalog);
        borrower->catalog = header.length > 0 ? must_copy(bytes + at, header.length) : NULL;
        borrower->length = header.length;
    }
    return 0;
}

static int parse(struct part *part, const char *bytes, size_t length)
{
    struct summary_header header;

    if (length < sizeof header)
        return -ERR_DAMAGED;
    memcpy(&header, bytes, sizeof header);
    const size_t rest = length - sizeof header;
    if (header.catalog_length > rest || header.catalog_length % 8 != 0 ||
        header.record_count > (rest - header.catalog_length) / sizeof(struct record))
        return -ERR_DAMAGED;
    part->flaws |= header.flaws;
    const struct record *records = (const void *)(bytes + sizeof header + header.catalog_length);
    for (size_t i = 0; i < header.record_count; i++) {
        if (record_is_valid(&records[i]) && records[i].stamp != 0)
            APPEND(part->records, part->record_count, records[i]);
        else
            part->flaws |= PART_DAMAGED;
    }
    const char *copies = (const char *)(records + header.record_count);
    const int error = parse_copies(part, copies, (size_t)(bytes + length - copies));
    if (error || part->folder)
        return error;
    return part_parse_catalog(part, must_copy(bytes + sizeof header, header.catalog_length),
                              header.catalog_length);
}

int summary_parse(struct part *part, char *bytes, size_t length)
{
    const int error = parse(part, bytes, length);

    free(bytes);
    return error;
}
