#include "server/runtime/orders.h"

#include "common/fatal.h"
#include "server/runtime/broadcast.h"
#include "server/runtime/calls.h"
#include "server/runtime/task.h"

struct orders {
    struct broadcasts *broadcasts;
    order_handler *obey;
};

struct asked {
    struct server *server;
    struct broadcast_hop *hop;
    const struct order_header *header;
};

static void answer(void *arg)
{
    struct asked *asked = arg;
    struct report report = asked->server->orders->obey(asked->server, asked->header);

    broadcast_answer(asked->hop, &report);
    free(asked);
}

static void ask(void *server, struct broadcast_hop *hop, const void *question, size_t length)
{
    (void)length;
    task_start(answer, must_copy(&(struct asked){server, hop, question}, sizeof(struct asked)));
}

static void send_bytes(void *server, int to, const void *bytes, size_t length)
{
    peer_post(server, to, with_tail(TO_PEER(broadcast, 0), bytes, length));
}

int on_broadcast(struct request *request, const struct broadcast_message *message)
{
    (void)message;
    must(broadcasts_receive(request->server->orders->broadcasts, request->peer, request->tail,
                            request->tail_length));
    return 0;
}

void orders_start(struct server *server, order_handler *obey)
{
    const struct broadcast_host host = {sizeof(struct report), server, send_bytes, ask};

    server->orders = NEW(struct orders);
    *server->orders = (struct orders){must_have(broadcasts_create(&host)), obey};
}

struct given {
    struct report *reports;
    struct event done;
};

static void collect(void *arg, int status, const void *reports, size_t count)
{
    struct given *given = arg;

    must(status);
    given->reports = must_copy(reports, count * sizeof *given->reports);
    event_set(&given->done);
}

struct report *order_give(struct server *server, const uint16_t *to, size_t count, uint64_t file,
                          uint64_t epoch, struct order order)
{
    const size_t length = sizeof(struct order_header) + order.size + order.tail_length + 1;
    struct order_header *header = must_have(malloc(length));
    char *tail = mempcpy(header + 1, order.fields, order.size);
    struct given given = {0};

    *header = (struct order_header){file, epoch, order.kind};
    if (order.tail_length > 0)
        memcpy(tail, order.tail, order.tail_length);
    tail[order.tail_length] = '\0';
    if (count == 1 && to[0] == server->rank) {
        struct report report = server->orders->obey(server, header);
        given.reports = must_copy(&report, sizeof report);
    } else {
        must(broadcast_start(server->orders->broadcasts, to, count, header, length, collect, &given));
        event_wait(&given.done);
    }
    free(header);
    return given.reports;
}

struct report reports_merge(struct report *reports, size_t count)
{
    struct report all = reports[0];

    for (const struct report *one = reports + 1; one < reports + count; one++) {
        /* A real failure says more than a cancellation. */
        if (one->status && (!all.status || all.status == -ERR_CANCELLED)) {
            all.status = one->status;
            all.answer = one->answer;
        }
        all.holds_file |= one->holds_file;
        all.is_open |= one->is_open;
        all.is_written |= one->is_written;
        all.is_appended |= one->is_appended;
        all.is_touched |= one->is_touched;
        all.has_lost_writer |= one->has_lost_writer;
        all.time = file_time_later(all.time, one->time);
        all.clock = max_u64(all.clock, one->clock);
        all.size = max_u64(all.size, one->size);
        all.bytes += one->bytes;
        all.dirty += one->dirty;
    }
    free(reports);
    return all;
}
