#include "server/runtime/packet.h"

#include "common/fatal.h"

struct packet *packet_make(enum message_type type, size_t length)
{
    struct packet *packet = must_have(malloc(sizeof *packet + length + 1));

    *packet = (struct packet){.header = wire_header_make(type, 0, length)};
    packet->body[length] = '\0';
    return packet;
}
