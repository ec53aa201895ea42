/* What the servers of one flush tell each other. Plain data that can be sent. */
#pragma once

#include "common/file_time.h"
#include "common/stripe_hints.h"
#include "flush/plan.h"

/* Where a file's cached bytes go. flush/target.h decides it. Stored: never renumber them. */
enum fate {
    FATE_IN_PLACE = 1, /* Into the file itself. */
    FATE_BESIDE,       /* Into a new file beside it, which leaves the user's as it is. */
    FATE_RECREATED,    /* Into a new file at its path. */
    FATE_POSTPONED,    /* Nowhere yet: they stay in the cache. */
    FATE_DROPPED,      /* Nowhere: the user has deleted the file. */
    FATE_RESCUED,      /* Into a new file beside where it was: it may have been moved without them. */
};

/* The `disk_limit` of a file whose disk has no bytes that a truncation has cut off. */
#define NO_DISK_LIMIT UINT64_MAX

/* What the primary is asked to prepare. */
struct flush_outline {
    uint64_t size;
    uint64_t disk_limit; /* The disk has yet to be cut here. */
    uint32_t servers;    /* The number of servers that write. */
    struct stripe_hints stripes;
    bool needs_no_name; /* Programs will read it through their descriptors, so it is flushed even if it is
                           deleted. */
};

/* How the mark comes off. */
struct unmark_terms {
    struct file_time time;
    bool is_unclosed;  /* It leaves a flaw. */
    bool is_untouched; /* It leaves the flaw that the file had, if any. */
};

/* What the primary has decided for one attempt at a flush. */
struct preparation {
    enum fate fate;
    struct flush_plan plan;
    uint64_t old_size; /* The size that the disk's copy had. */
};

/* One server's task in that attempt. */
struct share_terms {
    uint64_t attempt;    /* Counted for each file, from 1. */
    uint64_t newer_than; /* The target has the writes through this stamp already. */
    uint64_t through;    /* Later writes are left to the next flush. UINT64_MAX leaves none. */
    struct range range;
    struct flush_plan plan;
    uint32_t holder_count;
    uint32_t writer_count; /* This many of the first holders have a share. */
    bool alone;            /* It writes all of `range`, and not only the units that the plan gives it. */
    bool urgent;           /* Somebody waits, so it does not yield to applications. */
};
