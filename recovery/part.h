/* What one dead server left: its catalog, and the records in its logs that the disk does not have. A part is
 * read from the logs on its own node, and from its summary on the board everywhere else. */
#pragma once

#include "common/fatal.h"
#include "common/file_time.h"
#include "common/settings.h"
#include "metadata/extent_map.h"
#include "recovery/board.h"
#include "store/catalog.h"
#include "store/log_file.h"

/* How much of a server's writes to a file its partner has. */
enum copy_state {
    COPY_UNKNOWN,
    COPY_SYNCED, /* The partner has the writes up to a sync or an earlier close. */
    COPY_WHOLE,
};

/* What the catalog says of one file. */
struct noted_file {
    uint64_t id;
    struct file_key key;
    const char *path; /* These two point into the catalog. */
    const uint16_t *members;
    size_t member_count; /* 0 if only this server. */
    enum flush_mode mode;
    bool dropped;
    bool closed;
    uint64_t flushed;
    struct catalog_entry disk; /* Its kind is 0 if there is none. */
    struct file_time time;
    struct catalog_entry *truncations;
    size_t truncation_count;
    enum copy_state copy;
    uint64_t partner;
    uint64_t *lenders; /* The servers that some of its bytes have overflowed to. */
    size_t lender_count;
    UT_hash_handle hh;
};

/* What came of writing one part's bytes of one file. Stored. */
struct replay {
    uint64_t file;
    uint64_t target;   /* As in the decision that it followed. */
    int32_t failure;   /* A -errno that is worth another try, or 0. */
    int32_t last_byte; /* The file's last byte, if this part has it; else -1. It is written last. */
    struct range damage;
};

struct part_log {
    const char *path;
    uint64_t address;
    uint64_t capacity;
    uint64_t least_length;
    int fd;
};

/* A server that has had chunks of this one's, or its catalog copied here. */
struct borrower {
    int rank;
    char *catalog; /* NULL if there is no copy. */
    size_t length;
};

enum part_flaw { PART_LOST = 1, PART_DAMAGED = 2 };

struct part {
    int rank;
    bool known; /* Its catalog or its summary has been read, or it is lost. */
    uint64_t flaws;
    bool is_given_up; /* Its node takes no more steps. */
    uint64_t run;
    uint64_t server_count;
    const char *instance;
    char *catalog;
    size_t catalog_length;
    size_t parsed_length; /* Without an entry that was cut short. */
    struct noted_file *files;
    struct record *records; /* They include those of its borrowers. */
    size_t record_count;
    struct borrower *borrowers;
    size_t borrower_count;
    const char *deferred[MOST_DEFERRED];                   /* The paths of its deferred folders. */
    const struct catalog_entry *last_moves[MOST_DEFERRED]; /* The last rename of a folder in each of them. */
    const struct part *copied_by; /* If it is lost, the part that had the copy of its catalog; or NULL. */
    struct replay *replays;       /* By file. */
    size_t replay_count;

    /* These are set only on the part's own node. */
    char *folder;
    struct catalog file; /* Locked against other recoveries. */
    bool takes_notes;    /* It is false for a damaged catalog, since a note would cut the damage off. */
    struct part_log logs[TIER_COUNT];
    const char *index;
    struct log_reader reader;
};

/* Takes the bytes. Damage makes a flaw; -ERR_LATER_FORMAT is for a later format. */
int part_parse_catalog(struct part *part, char *bytes, size_t length);

/* Reads the records, and the copies of catalogs, of a part whose own catalog is parsed. A log that is missing
 * is an error, or with `give_up` a flaw. */
int part_scan_logs(struct part *part, bool give_up);

/* Adds the records of one chunk, given its last `length` bytes. Returns whether they may go on below those.
 */
bool part_scan_chunk(struct part *part, uint64_t address, const char *end_of_chunk, size_t length);

/* Finds the borrower of that rank, and adds it if need be. */
struct borrower *part_borrower(struct part *part, int rank);

/* Opens the logs without reading them, for a part whose records are known from its summary. -ENOENT,
 * explained, if one is missing. */
int part_open_logs(struct part *part);

/* Appends an entry without text to the catalog's file, for later steps on this node. */
int part_note(struct part *part, const struct catalog_entry *entry);

/* The same for an entry about `file`, which the catalog need not have. */
int part_note_about(struct part *part, const struct noted_file *file, const struct catalog_entry *entry);

/* NULL if its catalog has no such file. */
const struct noted_file *part_noted(const struct part *part, uint64_t file);

/* Copies the bytes of a piece of `file` out of the logs. */
int part_read(struct part *part, uint64_t file, const struct extent *piece, char *into);

/* NULL if that file has not been replayed from this part. */
const struct replay *part_replay(const struct part *part, uint64_t file);

void part_free(struct part *part);
