/* A question goes to the first member of a list, which passes each half of the rest on in the same way. With
 * two children, the busiest member handles one and a half times the mean number of messages. */
#include "server/runtime/broadcast.h"

#include "common/range.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#define CHILDREN 2

enum broadcast_kind { BROADCAST_QUESTION = 1, BROADCAST_REPORTS };

/* A question is followed by `count` members and its text; reports by `count` of them, unless it failed. */
struct broadcast_header {
    uint64_t hop; /* The id of the hop at the server that sends the question. */
    uint32_t kind;
    int32_t status;
    uint32_t place; /* Where the first of these members stands in that hop's list. */
    uint32_t count;
};

struct branch {
    int server;
    uint32_t place;
    uint32_t count; /* 0 once it has reported. */
};

struct broadcast_hop {
    struct broadcasts *broadcasts;
    struct broadcast_hop *prev;
    struct broadcast_hop *next;
    uint64_t id;
    unsigned awaited;
    struct branch branches[CHILDREN];

    /* Who gets the reports: `done` where the broadcast started, else `parent`. */
    broadcast_done done;
    void *arg;
    int parent;

    uint64_t *question;
    struct broadcast_header header; /* This and `reports` form the message to the parent. */
    uint64_t reports[];
};

struct broadcasts {
    struct broadcast_host host;
    struct broadcast_hop *hops;
    uint64_t last_id;
};

struct broadcasts *broadcasts_create(const struct broadcast_host *host)
{
    struct broadcasts *broadcasts = calloc(1, sizeof *broadcasts);
    if (broadcasts)
        broadcasts->host = *host;
    return broadcasts;
}

void broadcasts_destroy(struct broadcasts *broadcasts)
{
    while (broadcasts && broadcasts->hops) {
        struct broadcast_hop *hop = broadcasts->hops;
        broadcasts->hops = hop->next;
        free(hop);
    }
    free(broadcasts);
}

static struct broadcast_hop *hop_create(struct broadcasts *broadcasts, size_t count, const void *question,
                                        size_t length)
{
    size_t words = round_up(count * broadcasts->host.report_size, sizeof(uint64_t)) / sizeof(uint64_t);
    struct broadcast_hop *hop = calloc(1, sizeof *hop + words * sizeof(uint64_t) + length);
    if (!hop)
        return NULL;
    hop->broadcasts = broadcasts;
    hop->id = ++broadcasts->last_id;
    hop->header = (struct broadcast_header){.kind = BROADCAST_REPORTS, .count = (uint32_t)count};
    hop->question = hop->reports + words;
    if (length)
        memcpy(hop->question, question, length);
    DL_APPEND(broadcasts->hops, hop);
    return hop;
}

/* Asks the `count` members from `place` on in the hop's list, which need not be aligned. */
static int pass_on(struct broadcast_hop *hop, const void *list, size_t place, size_t count, size_t length)
{
    if (!count)
        return 0;
    const char *members = (const char *)list + place * sizeof(uint16_t);
    struct broadcast_header header = {hop->id, BROADCAST_QUESTION, 0, (uint32_t)place, (uint32_t)count};
    size_t text_at = sizeof header + count * sizeof(uint16_t);
    char *message = malloc(text_at + length);
    if (!message)
        return -ENOMEM;
    memcpy(message, &header, sizeof header);
    memcpy(message + sizeof header, members, count * sizeof(uint16_t));
    memcpy(message + text_at, hop->question, length);

    uint16_t server;
    memcpy(&server, members, sizeof server);
    hop->branches[hop->awaited++] = (struct branch){server, header.place, header.count};
    hop->broadcasts->host.send(hop->broadcasts->host.arg, server, message, text_at + length);
    free(message);
    return 0;
}

int broadcast_start(struct broadcasts *broadcasts, const uint16_t *members, size_t count,
                    const void *question, size_t length, broadcast_done done, void *arg)
{
    if (!count)
        return -EINVAL;
    struct broadcast_hop *hop = hop_create(broadcasts, count, question, length);
    if (!hop)
        return -ENOMEM;
    hop->done = done;
    hop->arg = arg;
    int error = pass_on(hop, members, 0, count, length);
    if (error) {
        DL_DELETE(broadcasts->hops, hop);
        free(hop);
    }
    return error;
}

static void count_answer(struct broadcast_hop *hop)
{
    if (--hop->awaited)
        return;
    const struct broadcast_host *host = &hop->broadcasts->host;
    const struct broadcast_header *header = &hop->header;
    size_t count = header->status ? 0 : header->count;
    DL_DELETE(hop->broadcasts->hops, hop);
    if (hop->done)
        hop->done(hop->arg, header->status, hop->reports, count);
    else
        host->send(host->arg, hop->parent, (char *)hop + offsetof(struct broadcast_hop, header),
                   sizeof *header + count * host->report_size);
    free(hop);
}

void broadcast_answer(struct broadcast_hop *hop, const void *report)
{
    if (hop->broadcasts->host.report_size)
        memcpy(hop->reports, report, hop->broadcasts->host.report_size);
    count_answer(hop);
}

static int on_question(struct broadcasts *broadcasts, int from, struct broadcast_header header,
                       const char *body, size_t length)
{
    size_t text_at = header.count * sizeof(uint16_t);
    if (!header.count || length < text_at)
        return -EPROTO;
    length -= text_at;
    header.kind = BROADCAST_REPORTS;
    header.status = 0;

    struct broadcast_hop *hop = hop_create(broadcasts, header.count, body + text_at, length);
    if (!hop) {
        header.status = -ENOMEM;
        broadcasts->host.send(broadcasts->host.arg, from, &header, sizeof header);
        return 0;
    }
    hop->parent = from;
    hop->header = header;
    size_t half = header.count / 2;
    if (pass_on(hop, body, 1, half, length) || pass_on(hop, body, 1 + half, header.count - 1 - half, length))
        hop->header.status = -ENOMEM;
    hop->awaited++;
    broadcasts->host.ask(broadcasts->host.arg, hop, hop->question, length);
    return 0;
}

static int on_reports(struct broadcasts *broadcasts, int from, struct broadcast_header header,
                      const char *body, size_t length)
{
    size_t size = broadcasts->host.report_size;
    struct broadcast_hop *hop;
    DL_SEARCH_SCALAR(broadcasts->hops, hop, id, header.hop);
    if (!hop || !header.count || header.status > 0 || length != (header.status ? 0 : header.count * size))
        return -EPROTO;
    for (struct branch *branch = hop->branches; branch < hop->branches + CHILDREN; branch++) {
        if (branch->server != from || branch->place != header.place || branch->count != header.count)
            continue;
        branch->count = 0;
        memcpy((char *)hop->reports + header.place * size, body, length);
        if (header.status)
            hop->header.status = header.status;
        count_answer(hop);
        return 0;
    }
    return -EPROTO;
}

int broadcasts_receive(struct broadcasts *broadcasts, int from, const void *bytes, size_t length)
{
    struct broadcast_header header;
    if (length < sizeof header)
        return -EPROTO;
    memcpy(&header, bytes, sizeof header);
    const char *body = (const char *)bytes + sizeof header;
    if (header.kind == BROADCAST_QUESTION)
        return on_question(broadcasts, from, header, body, length - sizeof header);
    if (header.kind == BROADCAST_REPORTS)
        return on_reports(broadcasts, from, header, body, length - sizeof header);
    return -EPROTO;
}
