#include "preload/interpose.h"

#include "preload/defer/inodes.h"

#include "common/hash.h"
#include "preload/defer/process.h"

#define MEETINGS 4096
#define ALIASES 65536

struct pair {
    _Atomic uint64_t key;
    _Atomic uint64_t draft;
};

static struct pair meetings[MEETINGS];
static uint64_t devices[MEETINGS];
static struct pair aliases[ALIASES];

static void set_pair(struct pair *pair, uint64_t key, uint64_t draft)
{
    pair->draft = 0;
    pair->key = key;
    pair->draft = draft;
}

static uint64_t draft_of(const struct pair *pair, uint64_t key)
{
    const uint64_t draft = pair->draft;

    return pair->key == key && pair->draft == draft ? draft : 0;
}

static uint64_t key_of(uint64_t device, uint64_t inode)
{
    return hash_bytes(hash_bytes(HASH_START, &device, sizeof device), &inode, sizeof inode);
}

void inodes_note_meeting(uint64_t way, const struct draft_status *draft)
{
    devices[way % MEETINGS] = draft->device;
    set_pair(&meetings[way % MEETINGS], way, draft->id);
}

void inodes_follow(uint64_t way, struct client *client)
{
    const uint64_t draft = draft_of(&meetings[way % MEETINGS], way);
    const uint64_t device = devices[way % MEETINGS];

    if (!draft)
        return;
    const int saved = errno;
    const struct borrowed borrowed =
        client ? (struct borrowed){client, true, 0} : client_borrow(deferred_folder_on(device));
    const uint64_t inode = borrowed.client ? client_draft_inode(borrowed.client, draft) : 0;
    client_give_back(borrowed);
    if (inode)
        set_pair(&aliases[key_of(device, inode) % ALIASES], key_of(device, inode), draft);
    meetings[way % MEETINGS].draft = 0;
    errno = saved;
}

uint64_t inode_as_met(uint64_t device, uint64_t inode)
{
    const uint64_t draft = draft_of(&aliases[key_of(device, inode) % ALIASES], key_of(device, inode));

    return draft ? draft_inode(draft) : inode;
}
