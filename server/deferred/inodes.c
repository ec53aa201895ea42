#include "server/deferred/inodes.h"

#define NOTES 65536

struct arrival_note {
    uint64_t draft;
    uint64_t inode;
};

static struct arrival_note *note_for(struct server *server, uint64_t draft)
{
    if (!server->deferral->arrivals)
        server->deferral->arrivals = must_have(calloc(NOTES, sizeof(struct arrival_note)));
    return &server->deferral->arrivals[checksum(&draft, sizeof draft) % NOTES];
}

void inodes_note(struct server *server, uint64_t draft, uint64_t inode)
{
    if (file_home(draft) == server->rank)
        *note_for(server, draft) = (struct arrival_note){draft, inode};
}

int on_draft_inode(struct request *request, const struct draft_inode_message *message)
{
    const struct arrival_note *note = note_for(request->server, message->file);
    const uint64_t inode = note->draft == message->file ? note->inode : 0;

    return reply_with(request, &inode, sizeof inode);
}
