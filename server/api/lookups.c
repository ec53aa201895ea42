#include "server/api/lookups.h"

#include "server/api/handles.h"
#include "server/member/extents.h"

#include <errno.h>

struct lookup {
    struct request *request;
    const void *before;
    size_t before_length;
};

static void make_reply(void *arg, struct range window, uint64_t fence, const struct extent *extents,
                       size_t count)
{
    const struct lookup *lookup = arg;
    char *room = reply_room(lookup->request,
                            lookup->before_length + sizeof(struct lookup_reply) + count * sizeof *extents);
    struct lookup_reply *reply = mempcpy(room, lookup->before, lookup->before_length);

    *reply = (struct lookup_reply){window, fence};
    if (count > 0)
        memcpy(reply + 1, extents, count * sizeof *extents);
}

int reply_with_lookup(struct request *request, struct member *member, struct range range, size_t limit,
                      const void *before, size_t before_length)
{
    return extents_look_up(member, range, min_u64(limit, MAX_LOOKUP_EXTENTS), make_reply,
                           &(struct lookup){request, before, before_length});
}

int on_lookup(struct request *request, const struct lookup_message *message)
{
    struct member *member = handle_member(request, message->handle);

    if (!member)
        return -EBADF;
    if (range_is_empty(message->range) || message->range.end > OFFSET_LIMIT || message->limit == 0)
        return -EINVAL;
    return reply_with_lookup(request, member, message->range, message->limit, "", 0);
}
