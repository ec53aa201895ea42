#include "tests/simulation/network.h"

#include "common/range.h"
#include "tests/simulation/random.h"

#include <stdlib.h>

#define MESSAGE_TIME 100

struct happening {
    uint64_t time;
    uint64_t sequence;
    network_action action;
    void *arg;
};

void network_init(struct network *network, int servers, uint64_t seed)
{
    *network = (struct network){.random = seed, .servers = servers};
    network->handled = calloc(servers, sizeof *network->handled);
    network->link_free = calloc((size_t)servers * servers, sizeof *network->link_free);
}

void network_free(struct network *network)
{
    free(network->handled);
    free(network->link_free);
    free(network->events);
}

static bool before(const struct happening *a, const struct happening *b)
{
    return a->time != b->time ? a->time < b->time : a->sequence < b->sequence;
}

/* The events are a binary heap. */
void network_at(struct network *network, uint64_t time, network_action action, void *arg)
{
    if (network->event_count == network->event_capacity) {
        network->event_capacity = 2 * network->event_capacity + 64;
        network->events = reallocarray(network->events, network->event_capacity, sizeof *network->events);
    }
    struct happening event = {time, network->sequence++, action, arg};
    size_t at = network->event_count++;
    for (; at && before(&event, &network->events[(at - 1) / 2]); at = (at - 1) / 2)
        network->events[at] = network->events[(at - 1) / 2];
    network->events[at] = event;
}

static struct happening pop(struct network *network)
{
    struct happening *events = network->events;
    struct happening first = events[0];
    struct happening last = events[--network->event_count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < network->event_count; at = child) {
        child += child + 1 < network->event_count && before(&events[child + 1], &events[child]);
        if (!before(&events[child], &last))
            break;
        events[at] = events[child];
    }
    events[at] = last;
    return first;
}

static uint64_t arrival(struct network *network, uint64_t scale)
{
    uint64_t bound = random_below(&network->random, 32) ? 2 * scale : 50 * scale;
    return network->now + 1 + random_below(&network->random, bound);
}

void network_later(struct network *network, uint64_t scale, network_action action, void *arg)
{
    network_at(network, arrival(network, scale), action, arg);
}

void network_send(struct network *network, int from, int to, network_action arrive, void *arg)
{
    uint64_t *link = &network->link_free[from * network->servers + to];
    *link = max_u64(*link, arrival(network, MESSAGE_TIME));
    network->handled[from]++;
    network->handled[to]++;
    network_at(network, *link, arrive, arg);
}

bool network_step(struct network *network)
{
    if (!network->event_count)
        return false;
    struct happening event = pop(network);
    network->now = event.time;
    event.action(event.arg);
    return true;
}

void network_run(struct network *network)
{
    while (network_step(network))
        continue;
}

uint64_t network_message_count(const struct network *network)
{
    uint64_t handled = 0;
    for (int server = 0; server < network->servers; server++)
        handled += network->handled[server];
    return handled / 2;
}
