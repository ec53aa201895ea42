/* What a program asks of the workflow service, and what it reports. Plain data, sent as it is. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The rank that opens a file for its communicator. */
struct program {
    uint64_t job; /* Equal for all ranks of one program, and only for those. */
    uint32_t rank;
    int32_t pid;
    uint8_t whole; /* All the job's ranks open the file together. */
    char name[31];
    char host[64];
};

enum claim_mode {
    CLAIM_READ,
    CLAIM_PEEK, /* A read that takes no part in lockstep. */
    CLAIM_WRITE,
    CLAIM_MODE_COUNT
};

struct claim_terms {
    struct program program;
    double timeout;         /* The longest wait, in seconds. */
    uint32_t readers;       /* For lockstep: the programs that must read each version. Else 0. */
    uint8_t mode;           /* enum claim_mode */
    uint8_t exists;         /* Whether the program sees a file at the path. */
    uint8_t awaits;         /* A reader waits for a file that does not exist. */
    uint8_t closes_at_exit; /* A normal end of the program counts as the file's close. */
};

/* What a program did while it had the lock. */
enum outcome {
    OUTCOME_NOTHING, /* The open failed, or was only a probe. */
    OUTCOME_READ,
    OUTCOME_WROTE,
    OUTCOME_EMPTIED, /* It is about to write the file anew. */
    OUTCOME_REMOVED,
    OUTCOME_DIED,
    OUTCOME_COUNT
};

/* What happened to a file without its lock. */
enum notice {
    NOTICE_REPLACED, /* Another file was renamed to this name. */
    NOTICE_REMOVED,
    NOTICE_DIRTY,
    NOTICE_FLUSHING,
    NOTICE_FLUSHED,
    NOTICE_COUNT
};

enum verdict {
    VERDICT_WAIT,
    VERDICT_GRANTED,
    VERDICT_GRANTED_ABSENT, /* There is no file, and no reason to wait for one. */
};

/* A lock's key is the file's canonical path. A second lock, on the file under whatever name, has a key that
 * starts with this character. */
#define INODE_KEY_MARK '#'
