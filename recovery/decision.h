/* A file's fate in a recovery. One node decides it and posts it, and all others follow it or fail: none ever
 * makes a choice of its own. */
#pragma once

#include "flush/target.h"

enum decision_stage {
    DECISION_NONE,
    DECISION_MADE,     /* The holders may write to the target. */
    DECISION_FINISHED, /* The target has all that can be had, and the logs are no longer needed. */
};

/* It is stored as it is, followed by the two paths. */
struct decision_facts {
    uint64_t file;
    uint64_t revision; /* Rises with each change, and the highest counts. */
    uint64_t target;   /* Rises when the target is another file, which voids what was written to the last. */
    uint64_t inode;    /* These two are the target's. */
    uint64_t birth;
    uint64_t size; /* The target's size, once it is finished. */
    uint32_t stage;
    uint32_t fate;
    uint32_t presence;
    int32_t failure; /* The -errno that kept it from its next stage, or 0. */
    uint32_t is_whole;
    uint32_t paths_length;
};

/* Starts out zeroed. */
struct decision {
    struct decision_facts facts;
    char *path;  /* Where the user's file is, or else where it was. */
    char *saved; /* With FATE_BESIDE, the name that the target gets once it is complete. */
};

/* Makes `to` a copy of `from`. */
void decision_copy(struct decision *to, const struct decision *from);
void decision_free(struct decision *decision);
bool decision_equal(const struct decision *a, const struct decision *b);

/* Where the holders find the target. */
void decision_target_path(const struct decision *decision, char path[PATH_MAX]);

/* Appends a decision to the bytes of a posting, which the caller frees. */
void decision_store(const struct decision *decision, char **bytes, size_t *length);

/* Visits the decisions in such bytes. -ERR_DAMAGED if they make no sense. */
int decisions_parse(const char *bytes, size_t length,
                    void (*visit)(void *arg, const struct decision *decision), void *arg);
