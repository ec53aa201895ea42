/* A message in memory. */
#pragma once

#include "protocol/wire.h"

/* A packet is one allocation, which `free` releases. Only the header and the body go on the wire. */
struct packet {
    struct packet *prev, *next;
    int peer;                 /* The server that it came from, or goes to. */
    int fds[MAX_DESCRIPTORS]; /* A reply sends these along, and does not close them. */
    int fd_count;
    size_t sent;
    intptr_t transfer; /* Holds its MPI request, which is an integer or a pointer. */
    struct wire_header header;
    _Alignas(8) char body[];
};

/* The body is left to be filled in, and is followed by a zero. */
struct packet *packet_make(enum message_type type, size_t length);
