/* Carries out what a guest asks for. */
#pragma once

#include "bridge/guest.h"
#include "protocol/remote.h"

/* Starts out zeroed. */
struct response {
    union {
        struct remote_reply reply;
        struct disk_state disk;
    } fields;
    size_t size; /* How many bytes of `fields` are in use. */
    const void *tail;
    size_t tail_length;
    void *owned; /* For the caller to free once it has been sent. */
};

/* For any request but `hello`. An error is explained. */
int request_carry_out(struct guest *guest, struct remote_request *request, bool wants_reply,
                      struct response *response);
