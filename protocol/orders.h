/* What a file's home tells its members to do, and what each reports back. orders.def has the rows. */
#pragma once

#include "common/file_key.h"
#include "common/kept.h"
#include "flush/terms.h"

/* Which ranks may still join an open at a member. A member that is told to admit less than the ranks that it
 * has tells the home when those have gone. */
enum admission { ADMIT_NOBODY, ADMIT_READERS, ADMIT_ALL };

#define ORDER_FIELDS(...) __VA_ARGS__

enum order_kind {
#define ORDER(name, fields, answer) ORDER_##name,
#include "protocol/orders.def"
#undef ORDER
};

#define ORDER(name, fields, answer)                                                                          \
    struct __attribute__((aligned(8))) name##_order {                                                        \
        ORDER_FIELDS fields                                                                                  \
    };                                                                                                       \
    struct name##_answer {                                                                                   \
        ORDER_FIELDS answer                                                                                  \
    };
#include "protocol/orders.def"
#undef ORDER

/* Followed by the order's fields and its tail. */
struct order_header {
    uint64_t file;
    uint64_t epoch; /* The home's, for the member to show to its readers; 0 leaves it as it is. */
    uint64_t kind;
};

/* Describes the member as it is once it has obeyed. */
struct report {
    int32_t status;
    bool holds_file; /* It has a descriptor, and so can write a share of a flush. */
    bool is_open;    /* A process of its node has the file open. */
    bool is_written;
    bool is_appended;     /* A process of its node is in an append that has not asked for the lock. */
    bool has_lost_writer; /* A writer was killed since the file was last opened without having writers. */
    bool is_touched;      /* It was written or resized since then. */
    struct file_time time;
    uint64_t clock;
    uint64_t size;
    uint64_t bytes;
    uint64_t dirty;
    union {
#define ORDER(name, fields, answer) struct name##_answer name;
#include "protocol/orders.def"
#undef ORDER
    } answer;
};
