/* A server's catalog says what the records in its logs belong to. It is an append-only file in the instance's
 * folder, "RUN.RANK.catalog" with RUN in 16 hex digits. Beside it is the DRAM log, "RUN.RANK.pool", on which
 * the server holds an flock as long as it lives. See docs/formats.md. */
#pragma once

#include "common/file_key.h"

#include <stddef.h>

#define CATALOG_FORMAT 3
#define CATALOG_TEXT_MAX 32768

/* Stored: never renumber them. */
enum catalog_kind {
    /* The first entry. `value`: the format; `file`: the run; `stamp`: the server's rank; `size`: the number
     * of servers; text: the instance. */
    CATALOG_START = 1,
    /* A log, noted before it is used. `value`: its tier; `stamp`: the virtual address of its first byte;
     * `size`: its capacity; `file`: a length that it has reached, or 0; text: its path. The last counts.
     * A log without capacity is about to be created, and may not exist. */
    CATALOG_LOG,
    /* The file is about to be marked, or written here. Replaces what earlier entries said of its `key`, its
     * flush mode (`value`) and its path (text). It is flushed through `stamp`, and not closed. Records of a
     * file without such an entry do not count. */
    CATALOG_OPEN,
    /* Text: the ranks, as 16-bit numbers, of the servers that may hold its bytes. Absent if only this one. */
    CATALOG_MEMBERS,
    /* Writes with a stamp of at most `stamp` end at `size`, and the file is at least that long until a later
     * truncation. The disk has been shrunk already, unless `value` is 1. Void once the file is flushed
     * through `stamp`. */
    CATALOG_TRUNCATE,
    /* The disk has every write of every server with a stamp of at most `stamp`. */
    CATALOG_FLUSHED,
    /* Text: its new path. */
    CATALOG_RENAME,
    /* We left the disk at `size` and `mtime_ns`; with `value` 1 we are changing it, or let another program.
     * Of all servers' entries, the one with the highest `stamp` counts, and of equal ones the last. */
    CATALOG_DISK,
    /* Its last writer closed it. */
    CATALOG_CLOSED,
    /* It is unmarked, deleted or discarded: this server has nothing to recover. */
    CATALOG_DROPPED,
    /* Text: the folder that the server's LevelDB is made in, if it needs one. Only to be removed. */
    CATALOG_INDEX,
    /* Its modification time is `mtime_ns`. Of all servers' entries, the one with the highest `stamp`, which
     * is a time too, counts. Void once it is dropped. Not in format 1. */
    CATALOG_TIME,

    /* The rest are not in formats 1 and 2. */

    /* The server whose rank is `stamp` has a copy of this server's writes to it so far. With `value` 1 there
     * are no later ones, until it is next opened. Void once it is dropped. */
    CATALOG_COPIED,
    /* Some of this server's bytes of it are only in the logs of the server whose rank is `stamp`. Void once
     * it is dropped. */
    CATALOG_OVERFLOW,
    /* The logs may have records of the server whose rank is `stamp`, and there may be a copy of its catalog.
     */
    CATALOG_BORROWER,
    /* The logs may have drafts. `value`: the number of their deferred folder; text: its path. */
    CATALOG_DEFERRED,
    /* The folder `file` is named by the text, and lies in the folder `size`; or with 0 there, it is the
     * deferred folder itself. `value`: as above; `mtime_ns`: its permissions; `key`: its group, its flush
     * mode and whether it is real. Of its entries, the one with the highest `stamp` counts. These are in the
     * deferred folder's journal, which has the form of a catalog. The catalog has only the last rename that
     * its server has begun.
     */
    CATALOG_FOLDER,
    /* In that journal: the folder `file`, and all below it, are of no more interest. */
    CATALOG_FOLDER_GONE,
};

/* Followed by `text_length` bytes of text and a zero, padded with zeros to a multiple of 8. */
struct catalog_entry {
    uint64_t check; /* The checksum of the other fields and the padded text. */
    uint16_t kind;
    uint16_t value;
    uint32_t text_length;
    uint64_t file;
    uint64_t stamp;
    uint64_t size;
    int64_t mtime_ns;
    struct file_key key;
};

struct catalog {
    int fd;
    uint64_t length;
};

/* Makes an empty catalog. Returns -EEXIST if `path` exists. */
int catalog_create(struct catalog *catalog, const char *path);

/* Fills in `check`. `text` may be NULL if `text_length` is 0. After an error the catalog is as before. */
int catalog_append(struct catalog *catalog, const struct catalog_entry *entry, const void *text);

/* Replaces the catalog, in one step, by what `fill` appends to a fresh one. Its descriptor may be -1. */
int catalog_rewrite(struct catalog *catalog, const char *path, int (*fill)(void *arg, struct catalog *fresh),
                    void *arg);

typedef int (*catalog_visitor)(void *arg, const struct catalog_entry *entry, const char *text);

/* Visits the entries in `bytes`, which is aligned to 8, and passes on the first non-zero return. An entry
 * that the end cuts short was never acted on, and is skipped. -ERR_DAMAGED for damage; -ERR_LATER_FORMAT for
 * a later format. */
int catalog_parse(const void *bytes, size_t length, catalog_visitor visit, void *arg);
