/* What clients and servers say to each other: a header, then `length` bytes. All run on one architecture and
 * from one release, so numbers travel as they lie in memory. */
#pragma once

#include "common/file_key.h"
#include "common/kept.h"
#include "common/range.h"
#include "common/settings.h"
#include "protocol/deferred.h"
#include "protocol/survey.h"
#include "protocol/terms.h"
#include "store/catalog.h"
#include "workflow/terms.h"

#include <stddef.h>
#include <string.h>
#include <sys/types.h>
#include <sys/uio.h>

/* Raise it with any change to a message, to `struct settings` or to the control segment. */
#define WIRE_VERSION 6
#define WIRE_MAGIC 0x5655

#define MAX_REQUEST_BYTES MIB /* The most that a client may send in one request. */
#define MAX_FETCH_BYTES (4 * MIB)
#define MAX_LOOKUP_EXTENTS 65536
#define MAX_DESCRIPTORS 2

/* In the messages `lock` and `unlock`, this value of `open` names the lock that is held for each append to
 * the file. */
#define APPEND_LOCK UINT64_MAX

#define INBOX_TRAYS 4
#define TRAY_BYTES MIB
#define INBOX_BYTES (INBOX_TRAYS * TRAY_BYTES)

/* Every release keeps this layout, so that any two can tell that they differ. */
struct wire_header {
    uint16_t magic;
    uint16_t version;
    uint16_t type;
    uint16_t is_reply;
    int32_t status; /* The result, in a reply. After an error, the bytes are its explanation. */
    uint32_t length;
    uint64_t tag;   /* Pairs a reply with its request; 0 asks for none. */
    uint64_t clock; /* The sender's clock, in a message between servers. */
};

enum message_rule { FROM_CLIENT = 1, FROM_PEER = 2, TO_HOME = 4, WITH_FILE = 8, FROM_REMOTE = 16 };

/* Which files a flush of everything takes. */
enum flush_scope {
    SCOPE_DUE,       /* Those whose flush is due anyway. */
    SCOPE_ALL,       /* All but scratch. */
    SCOPE_ALL_QUIET, /* The same, without reporting files that were diverted. */
};

/* The answer to a step is a flag, where its line names one. */
enum round_step {
    ROUND_NO_CUT,
    ROUND_CUT,      /* Answered when the home's part of the round is over: whether it has failed. */
    ROUND_FORGIVEN, /* Deleted files are no longer owed. */
    ROUND_FAILED,
    ROUND_LANDED,
    /* The answer says whether the server keeps files. This step comes when all homes know of the landing. */
    ROUND_ASKED,
    ROUND_NOTED, /* Recovery would know that it has landed. */
};

/* What a fetch leaves as gaps, for the asker to read where it lies. */
enum fetch_directness {
    DIRECT_NOTHING,
    DIRECT_BB,    /* What is in the burst buffer. */
    DIRECT_LOANS, /* What has overflowed or has a copy. Only for a server. */
};

/* Bytes of a file that lie back to back in a chunk that a server has lent. */
struct lent_span {
    uint64_t file;
    uint64_t offset;
    uint64_t length;
    uint64_t address; /* The address at the lender. */
    uint32_t generation;
    uint32_t lender;
};

enum message_type {
#define MESSAGE(name, rules, ...) MESSAGE_##name,
#include "protocol/messages.def"
#include "protocol/remote.def"
#undef MESSAGE
    MESSAGE_TYPES
};

#define MESSAGE(name, rules, ...)                                                                            \
    struct __attribute__((aligned(8))) name##_message {                                                      \
        __VA_ARGS__                                                                                          \
    };
#include "protocol/messages.def"
#include "protocol/remote.def"
#undef MESSAGE

struct hello_reply {
    uint64_t session; /* 0 sends the client to the node's server number `local_index`. */
    uint64_t run;
    uint32_t server;
    uint32_t servers;
    uint32_t local_index;
    uint32_t rank; /* These two are the process's, if it is a rank; also for the guard's connection. */
    uint64_t job;
};

struct chunk_reply {
    uint64_t address;
    uint64_t generation;
};

struct home_open_reply {
    uint64_t file;
    uint64_t open;
    uint64_t epoch; /* Nobody is changing the file while its slot has this epoch; 0 if somebody may be. */
    struct stripe_hints stripes;
    uint64_t demotion; /* 0 unless the file is demoted. See FILE_PROMOTE. */
};

struct open_reply {
    struct home_open_reply home; /* Zeros for a join. */
    uint64_t handle;
    uint64_t slot;
    uint64_t version; /* The slot's version, from before the lookup that follows. */
    uint64_t invalidations;
};

struct lookup_reply {
    struct range window;
    uint64_t fence; /* It includes this node's writes up to this tick. */
};

struct fetch_reply {
    uint32_t gap_count;
    uint32_t in_tray; /* 0, or in how many parts the bytes come apart. */
};

/* Bytes that a fetch did not bring. */
struct fetch_gap {
    uint64_t position; /* Where the gap starts among all the bytes asked for. */
    uint64_t offset;   /* In the file. */
    uint64_t length;
    /* In the server's burst buffer log, or else the address at the lender; UINT64_MAX if the real file has
     * them. */
    uint64_t log_position;
    uint32_t generation; /* These two are as in a lent_span. */
    uint32_t lender;
};

struct doom_reply {
    struct kept_terms terms;
    uint64_t held; /* The file's id, if only the servers have it open; else 0. */
    bool keeps;
    bool is_known; /* The cache has seen a program use it. */
};

struct doomed_reply {
    struct file_facts facts; /* As the server knows it, and with the link that it has made. */
    uint64_t is_known;
};

struct act_reply {
    uint64_t size;
    int64_t mtime_ns;
    uint32_t has_time; /* If it is 0, the disk's time stands. */
    uint32_t known;
    uint32_t marked;
    uint32_t is_version; /* It is part of a checkpoint. */
};

struct claim_reply {
    uint64_t claim;
    uint64_t verdict;
};

/* Followed by the path and by why its last flush failed, each ended by a zero. */
struct list_entry {
    uint64_t file;
    uint64_t size;
    uint64_t dirty;
    uint64_t bytes[TIER_COUNT];
    uint64_t overflow;
    uint32_t length; /* The length includes the texts, and is a multiple of 8. */
    char state[12];
};

static inline const char *list_entry_path(const struct list_entry *entry)
{
    return (const char *)(entry + 1);
}

static inline const char *list_entry_error(const struct list_entry *entry)
{
    return list_entry_path(entry) + strlen(list_entry_path(entry)) + 1;
}

struct wire_header wire_header_make(enum message_type type, uint64_t tag, size_t length);

/* 0, or why a server cannot take this request from `sender`: -EPROTO for another version, -EMSGSIZE, or
 * -EBADMSG. */
int wire_check_request(const struct wire_header *header, enum message_rule sender);

size_t wire_fields_size(enum message_type type);
bool wire_goes_home(enum message_type type);
bool wire_carries_file(enum message_type type);

/* One sendmsg or recvmsg, with descriptors; never SIGPIPE. Both return the bytes moved or -errno. Received
 * descriptors fill the places in `fds` that are -1, and any more are closed. */
ssize_t wire_send(int socket, const struct iovec *parts, int count, const int *fds, int fd_count);
ssize_t wire_receive(int socket, void *into, size_t length, int fds[MAX_DESCRIPTORS]);

/* Sends all of the parts on a blocking socket, and uses them up. `fd`, unless it is NULL, is sent along. */
int wire_send_all(int socket, struct iovec *parts, int count, const int *fd);

/* Comes before a receive that would sleep. Most replies come sooner than a core that has gone idle can be
 * woken, so this looks for one for a moment, and meanwhile leaves the core to a server that needs it. */
void wire_await_briefly(int socket);
