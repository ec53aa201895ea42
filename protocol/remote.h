/* What a remote process asks of a bridge, taken apart. remote.def has the messages. */
#pragma once

#include "common/piece.h"
#include "protocol/wire.h"

#define REMOTE_SPANS 1024 /* The most spans in one read or write. */
/* A longer write takes several messages, and a longer append cannot be made. */
#define REMOTE_WRITE_BYTES (512 * KIB)
#define REMOTE_READ_BYTES (4 * MIB)

/* A piece whose bytes lie back to back in the message. */
struct remote_span {
    uint64_t offset;
    uint64_t length;
    uint64_t count;
    uint64_t stride;
};

enum remote_call { REMOTE_SIZE, REMOTE_PUBLISH, REMOTE_SYNC, REMOTE_CLOSE, REMOTE_CALLS };

struct remote_reply {
    uint64_t value;
    uint64_t flags; /* The flags of the file's slot. */
};

/* Points into the message. What its type does not have is zero. */
struct remote_request {
    enum message_type type;
    void *fields;
    char *tail; /* The tail does not include the path. */
    size_t tail_length;
    const char *path;
    uint64_t bytes; /* The bytes of all pieces together. */
    size_t count;
    struct piece pieces[REMOTE_SPANS];
};

/* `body` is aligned to 8 and followed by a zero, and its header has passed `wire_check_request`. The pieces
 * of a read are laid out in `room`, which has REMOTE_READ_BYTES. -EBADMSG or -EMSGSIZE for what a bridge must
 * not act on. */
int remote_request_parse(const struct wire_header *header, char *body, char *room,
                         struct remote_request *request);
