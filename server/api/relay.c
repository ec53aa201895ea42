#include "server/api/relay.h"

#include "common/fatal.h"
#include "server/api/inbox.h"
#include "server/member/member.h"
#include "server/runtime/calls.h"
#include "server/runtime/task.h"
#include "store/record.h"

#define KEPT_REPLIES 256
#define KEPT_BYTES (32 * KIB)

struct relay_key {
    struct fetch_message asked;
    struct range range;
    uint64_t epoch;
    uint64_t invalidations;
};

struct relayed {
    struct relay_key key;
    struct packet *reply;
    bool on_its_way;
    struct waiters waiters;
};

int relay_fetch(struct request *request, const struct fetch_message *message)
{
    struct server *server = request->server;
    const struct member *member = member_find(server, message->file);
    const struct range *range = (const struct range *)request->tail;

    if (message->tray)
        return inbox_fetch(request, message);
    if (!member || member_facts(member).admits_writers || request->tail_length != sizeof *range ||
        range->end - range->start > KEPT_BYTES)
        return request_forward(request, (int)message->server);
    if (!server->relayed)
        server->relayed = must_have(calloc(KEPT_REPLIES, sizeof *server->relayed));

    const struct member_facts facts = member_facts(member);
    const struct relay_key key = {*message, *range, facts.epoch, facts.invalidations};
    struct relayed *kept = &server->relayed[checksum(&key, sizeof key) % KEPT_REPLIES];
    while (kept->on_its_way)
        task_wait(&kept->waiters);
    if (!kept->reply || memcmp(&kept->key, &key, sizeof key) != 0) {
        struct peer_message fetch = {MESSAGE_fetch, message, range, sizeof *range};

        free(kept->reply);
        *kept = (struct relayed){.key = key, .on_its_way = true};
        int error = peer_call(server, (int)message->server, fetch, &kept->reply);
        kept->on_its_way = false;
        task_wake_all(&kept->waiters);
        if (error)
            return error;
    }
    return reply_with(request, kept->reply->body, kept->reply->header.length);
}
