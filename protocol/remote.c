#include "protocol/remote.h"

#include <errno.h>
#include <limits.h>

/* The path follows `before` bytes of the tail. */
static int take_path(struct remote_request *request, uint64_t before)
{
    if (before >= request->tail_length)
        return -EBADMSG;
    const size_t length = request->tail_length - before;
    request->path = request->tail + before;
    request->tail_length = before;
    return *request->path == '/' && length < PATH_MAX && strlen(request->path) == length ? 0 : -EBADMSG;
}

static bool is_sound(const struct remote_span *span)
{
    uint64_t end;

    return span->length > 0 && span->count > 0 && (span->count == 1 || span->stride >= span->length) &&
           !__builtin_mul_overflow(span->count - 1, span->stride, &end) &&
           !__builtin_add_overflow(end, span->offset, &end) &&
           !__builtin_add_overflow(end, span->length, &end) && end <= OFFSET_LIMIT;
}

static int take_pieces(struct remote_request *request, uint32_t count, char *memory, uint64_t room)
{
    const struct remote_span *spans = (const struct remote_span *)request->tail;

    for (; request->count < count; request->count++) {
        const struct remote_span *span = &spans[request->count];

        if (!is_sound(span))
            return -EBADMSG;
        if (span->length * span->count > room - request->bytes)
            return -EMSGSIZE;
        request->pieces[request->count] = (struct piece){span->offset, span->length, memory + request->bytes,
                                                         span->count,  span->stride, (int64_t)span->length};
        request->bytes += span->length * span->count;
    }
    return 0;
}

static int parse_write(struct remote_request *request, const struct remote_write_message *message)
{
    const uint64_t list = (uint64_t)message->count * sizeof(struct remote_span);

    if (message->count > REMOTE_SPANS || list > request->tail_length)
        return -EBADMSG;
    const int error = take_pieces(request, message->count, request->tail + list, request->tail_length - list);
    for (size_t i = 0; !error && message->is_append && i < request->count; i++) {
        if (request->pieces[i].count > 1)
            return -EBADMSG;
    }
    return error || request->bytes == request->tail_length - list ? error : -EBADMSG;
}

static int parse_read(struct remote_request *request, const struct remote_read_message *message, char *room)
{
    if (message->count > REMOTE_SPANS ||
        (uint64_t)message->count * sizeof(struct remote_span) != request->tail_length)
        return -EBADMSG;
    return take_pieces(request, message->count, room, REMOTE_READ_BYTES);
}

static int parse_open(struct remote_request *request, const struct remote_open_message *message)
{
    const struct open_terms *terms = &message->terms;

    if (message->tier >= TIER_PFS || terms->flush > FLUSH_OFF || terms->consistency > CONSISTENCY_CLOSE ||
        terms->kind >= FILE_KINDS || terms->flags & (OPEN_CREATE | OPEN_EXCLUSIVE))
        return -EBADMSG;
    return take_path(request, (uint64_t)message->server_count * sizeof(uint16_t));
}

static int parse_about(struct remote_request *request, const struct remote_about_message *message)
{
    if ((message->type != MESSAGE_act && message->type != MESSAGE_doomed) ||
        message->length < wire_fields_size(message->type))
        return -EBADMSG;
    return take_path(request, message->length);
}

int remote_request_parse(const struct wire_header *header, char *body, char *room,
                         struct remote_request *request)
{
    const size_t size = wire_fields_size(header->type);
    const void *fields = body;

    request->type = header->type;
    request->fields = body;
    request->tail = body + size;
    request->tail_length = header->length - size;
    request->path = NULL;
    request->bytes = request->count = 0;
    switch (request->type) {
    case MESSAGE_remote_open:
        return parse_open(request, fields);
    case MESSAGE_remote_join:
        return take_path(request, ((const struct remote_join_message *)fields)->ticket_length);
    case MESSAGE_remote_write:
        return parse_write(request, fields);
    case MESSAGE_remote_read:
        return parse_read(request, fields, room);
    case MESSAGE_remote_file:
        return ((const struct remote_file_message *)fields)->call < REMOTE_CALLS ? 0 : -EBADMSG;
    case MESSAGE_remote_about:
        return parse_about(request, fields);
    case MESSAGE_remote_look:
        return take_path(request, 0);
    case MESSAGE_hello:
        return ((const struct hello_message *)fields)->role <= ROLE_POSIX ? 0 : -EBADMSG;
    case MESSAGE_act: /* A file that has lost its name cannot be looked up, so the facts are those from
                         `doomed`. */
        return ((const struct act_message *)fields)->action == FILE_UNLINKED ? 0 : -EBADMSG;
    default:
        return 0;
    }
}
