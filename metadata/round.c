/* A question goes to the first member of a list, which passes each half of the rest on in the same way. With
 * two children, the busiest member handles one and a half times the mean number of messages. */
#include "metadata/round.h"

#include "common/range.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#define CHILDREN 2

enum round_kind { ROUND_QUESTION = 1, ROUND_REPORTS };

/* A question is followed by `count` members and its text; reports by `count` of them, unless it failed. */
struct round_header {
    uint64_t turn; /* At the server that sends the question. */
    uint32_t kind;
    int32_t status;
    uint32_t place; /* Of the first of these members in that turn's list. */
    uint32_t count;
};

struct branch {
    int server;
    uint32_t place;
    uint32_t count; /* 0 once it has reported. */
};

struct round_turn {
    struct rounds *rounds;
    struct round_turn *prev;
    struct round_turn *next;
    uint64_t id;
    unsigned awaited;
    struct branch branches[CHILDREN];

    /* Who gets the reports: `done` where the round started, else `parent`. */
    round_done done;
    void *arg;
    int parent;

    uint64_t *question;
    struct round_header header; /* With `reports`, the message to the parent. */
    uint64_t reports[];
};

struct rounds {
    struct round_host host;
    struct round_turn *turns;
    uint64_t last_id;
};

struct rounds *rounds_create(const struct round_host *host)
{
    struct rounds *rounds = calloc(1, sizeof *rounds);
    if (rounds)
        rounds->host = *host;
    return rounds;
}

void rounds_destroy(struct rounds *rounds)
{
    while (rounds && rounds->turns) {
        struct round_turn *turn = rounds->turns;
        rounds->turns = turn->next;
        free(turn);
    }
    free(rounds);
}

static struct round_turn *turn_create(struct rounds *rounds, size_t count, const void *question,
                                      size_t length)
{
    size_t words = round_up(count * rounds->host.report_size, sizeof(uint64_t)) / sizeof(uint64_t);
    struct round_turn *turn = calloc(1, sizeof *turn + words * sizeof(uint64_t) + length);
    if (!turn)
        return NULL;
    turn->rounds = rounds;
    turn->id = ++rounds->last_id;
    turn->header = (struct round_header){.kind = ROUND_REPORTS, .count = (uint32_t)count};
    turn->question = turn->reports + words;
    if (length)
        memcpy(turn->question, question, length);
    DL_APPEND(rounds->turns, turn);
    return turn;
}

/* Asks the `count` members from `place` on in the turn's list, which need not be aligned. */
static int delegate(struct round_turn *turn, const void *list, size_t place, size_t count, size_t length)
{
    if (!count)
        return 0;
    const char *members = (const char *)list + place * sizeof(uint16_t);
    struct round_header header = {turn->id, ROUND_QUESTION, 0, (uint32_t)place, (uint32_t)count};
    size_t text_at = sizeof header + count * sizeof(uint16_t);
    char *message = malloc(text_at + length);
    if (!message)
        return -ENOMEM;
    memcpy(message, &header, sizeof header);
    memcpy(message + sizeof header, members, count * sizeof(uint16_t));
    memcpy(message + text_at, turn->question, length);

    uint16_t server;
    memcpy(&server, members, sizeof server);
    turn->branches[turn->awaited++] = (struct branch){server, header.place, header.count};
    turn->rounds->host.send(turn->rounds->host.arg, server, message, text_at + length);
    free(message);
    return 0;
}

int round_start(struct rounds *rounds, const uint16_t *members, size_t count, const void *question,
                size_t length, round_done done, void *arg)
{
    if (!count)
        return -EINVAL;
    struct round_turn *turn = turn_create(rounds, count, question, length);
    if (!turn)
        return -ENOMEM;
    turn->done = done;
    turn->arg = arg;
    int error = delegate(turn, members, 0, count, length);
    if (error) {
        DL_DELETE(rounds->turns, turn);
        free(turn);
    }
    return error;
}

static void count_answer(struct round_turn *turn)
{
    if (--turn->awaited)
        return;
    const struct round_host *host = &turn->rounds->host;
    const struct round_header *header = &turn->header;
    size_t count = header->status ? 0 : header->count;
    DL_DELETE(turn->rounds->turns, turn);
    if (turn->done)
        turn->done(turn->arg, header->status, turn->reports, count);
    else
        host->send(host->arg, turn->parent, (char *)turn + offsetof(struct round_turn, header),
                   sizeof *header + count * host->report_size);
    free(turn);
}

void round_answer(struct round_turn *turn, const void *report)
{
    if (turn->rounds->host.report_size)
        memcpy(turn->reports, report, turn->rounds->host.report_size);
    count_answer(turn);
}

static int on_question(struct rounds *rounds, int from, struct round_header header, const char *body,
                       size_t length)
{
    size_t text_at = header.count * sizeof(uint16_t);
    if (!header.count || length < text_at)
        return -EPROTO;
    length -= text_at;
    header.kind = ROUND_REPORTS;
    header.status = 0;

    struct round_turn *turn = turn_create(rounds, header.count, body + text_at, length);
    if (!turn) {
        header.status = -ENOMEM;
        rounds->host.send(rounds->host.arg, from, &header, sizeof header);
        return 0;
    }
    turn->parent = from;
    turn->header = header;
    size_t half = header.count / 2;
    if (delegate(turn, body, 1, half, length) ||
        delegate(turn, body, 1 + half, header.count - 1 - half, length))
        turn->header.status = -ENOMEM;
    turn->awaited++;
    rounds->host.ask(rounds->host.arg, turn, turn->question, length);
    return 0;
}

static int on_reports(struct rounds *rounds, int from, struct round_header header, const char *body,
                      size_t length)
{
    size_t size = rounds->host.report_size;
    struct round_turn *turn;
    DL_SEARCH_SCALAR(rounds->turns, turn, id, header.turn);
    if (!turn || !header.count || header.status > 0 || length != (header.status ? 0 : header.count * size))
        return -EPROTO;
    for (struct branch *branch = turn->branches; branch < turn->branches + CHILDREN; branch++) {
        if (branch->server != from || branch->place != header.place || branch->count != header.count)
            continue;
        branch->count = 0;
        memcpy((char *)turn->reports + header.place * size, body, length);
        if (header.status)
            turn->header.status = header.status;
        count_answer(turn);
        return 0;
    }
    return -EPROTO;
}

int rounds_receive(struct rounds *rounds, int from, const void *bytes, size_t length)
{
    struct round_header header;
    if (length < sizeof header)
        return -EPROTO;
    memcpy(&header, bytes, sizeof header);
    const char *body = (const char *)bytes + sizeof header;
    if (header.kind == ROUND_QUESTION)
        return on_question(rounds, from, header, body, length - sizeof header);
    if (header.kind == ROUND_REPORTS)
        return on_reports(rounds, from, header, body, length - sizeof header);
    return -EPROTO;
}
