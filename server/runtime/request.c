#include "server/runtime/request.h"

#include "common/fatal.h"
#include "server/runtime/disk.h"
#include "server/runtime/task.h"

void *reply_room(struct request *request, size_t length)
{
    free(request->reply);
    request->reply = packet_make(request->packet->header.type, length);
    return request->reply->body;
}

int reply_with(struct request *request, const void *bytes, size_t length)
{
    void *room = reply_room(request, length);

    if (length > 0)
        memcpy(room, bytes, length);
    return 0;
}

int reply_with_descriptor(struct request *request, int fd)
{
    if (!request->reply)
        reply_room(request, 0);
    request->reply->fds[request->reply->fd_count++] = fd;
    return 0;
}

const char *request_second_text(const struct request *request)
{
    const size_t first = strlen(request->tail);

    return first < request->tail_length ? request->tail + first + 1 : NULL;
}

struct packet *request_carry_out(struct request *request)
{
    struct packet *packet = request->packet;
    const size_t fields_size = wire_fields_size(packet->header.type);

    request->tail = packet->body + fields_size;
    request->tail_length = packet->header.length - fields_size;
    int status = request->server->dispatch(request);
    if (status < 0) {
        const char *why = explanation(status);
        reply_with(request, why, strlen(why));
    } else if (!request->reply) {
        reply_room(request, 0);
    }
    request->reply->header.is_reply = true;
    request->reply->header.status = status;
    request->reply->header.tag = packet->header.tag;
    free(packet);
    return request->reply;
}

static void serve(void *arg)
{
    struct request *request = arg;

    request->respond(request, request_carry_out(request));
    if (request->fd >= 0)
        disk_close_later(request->server, request->lane, request->fd);
    free(request);
}

void request_start(const struct request *request)
{
    task_start(serve, must_copy(request, sizeof *request));
}

int refuse_when_stopping(void)
{
    return explain(-EIO, "the cache's servers are stopping");
}
