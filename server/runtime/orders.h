/* Carries orders to a file's members, down the broadcast tree, and their reports back. */
#pragma once

#include "protocol/orders.h"
#include "server/runtime/request.h"

struct order {
    enum order_kind kind;
    const void *fields;
    size_t size;
    const void *tail;
    size_t tail_length;
};

#define ORDER_TO(name, ...)                                                                                  \
    ((struct order){.kind = ORDER_##name,                                                                    \
                    .fields = &(struct name##_order){__VA_ARGS__},                                           \
                    .size = sizeof(struct name##_order)})

static inline struct order order_with_tail(struct order order, const void *tail, size_t length)
{
    order.tail = tail;
    order.tail_length = length;
    return order;
}

/* Carries out an order at this server, as a task. The fields follow the header, and a zero follows the tail.
 */
typedef struct report order_handler(struct server *server, const struct order_header *header);

void orders_start(struct server *server, order_handler *obey);

/* Gives an order about `file` to servers, and waits. Returns their reports, in the order of `to`, for the
 * caller to free. */
struct report *order_give(struct server *server, const uint16_t *to, size_t count, uint64_t file,
                          uint64_t epoch, struct order order);

/* All reports as one: every flag, the latest time, the highest clock and size, and the sums of the bytes. The
 * status and the answer are those of the first that failed, or else of the first. Frees them. */
struct report reports_merge(struct report *reports, size_t count);

HANDLER(broadcast);
