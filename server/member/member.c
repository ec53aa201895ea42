#include "server/member/member.h"

#include "server/member/private.h"
#include "server/runtime/roles.h"

struct members {
    struct member *table;
};

void members_start(struct server *server)
{
    server->members = NEW(struct members);
}

struct member *member_find(const struct server *server, uint64_t id)
{
    struct member *member;

    HASH_FIND(hh, server->members->table, &id, sizeof id, member);
    return member;
}

struct member_facts member_facts(const struct member *member)
{
    struct member_facts facts = {.id = member->id,
                                 .logged_as = member->logged_as,
                                 .key = &member->key,
                                 .path = member->path,
                                 .size = member->size,
                                 .dirty = member->is_marked ? member->dirty + member->unindexed : 0,
                                 .overflow = member->overflow,
                                 .is_solo = member->is_solo,
                                 .is_copied = member->is_copied,
                                 .flushed = member->flushed,
                                 .admits_writers = member->admits == ADMIT_ALL,
                                 .epoch = member->epoch,
                                 .invalidations = member->invalidations};

    memcpy(facts.bytes, member->bytes, sizeof facts.bytes);
    return facts;
}

struct member *member_next(const struct server *server, const struct member *member)
{
    return member ? member->hh.next : server->members->table;
}

size_t member_count(const struct server *server)
{
    return HASH_COUNT(server->members->table);
}

void member_pin(struct member *member)
{
    member->pins++;
}

void member_unpin(struct member *member)
{
    if (--member->pins == 0)
        task_wake_all(&member->unpinned);
}

void member_invalidate(struct member *member)
{
    member->invalidations++;
    if (member->slot)
        atomic_fetch_add(&member->slot->invalidations, 1);
}

bool member_is_reached_by(const struct member *member, int rank)
{
    return role_reaches_file(member->server, member->server->rank, rank, member->is_private);
}

uint64_t member_bytes(const struct member *member)
{
    uint64_t bytes = member->unindexed + member->overflow;

    for (int tier = 0; tier < TIER_COUNT; tier++)
        bytes += member->bytes[tier];
    return bytes;
}

int member_explain_unread(const struct member *member, struct range range, int error)
{
    if (error != -ERR_DAMAGED)
        return explain(error, "cannot read bytes %ju to %ju of %s from the cache on %s: %s",
                       (uintmax_t)range.start, (uintmax_t)range.end, member->path, member->server->host,
                       error_text(error));
    return explain(error,
                   "bytes %ju to %ju of %s are damaged in the cache on %s: their checksum is wrong. Write "
                   "them again",
                   (uintmax_t)range.start, (uintmax_t)range.end, member->path, member->server->host);
}

struct member *member_add(struct server *server, uint64_t id, const struct file_key *key)
{
    struct member *member = NEW(struct member);

    *member = (struct member){.server = server,
                              .id = id,
                              .logged_as = id,
                              .key = *key,
                              .disk_limit = NO_DISK_LIMIT,
                              .fd = -1,
                              .writer_fds = {-1, -1}};
    HASH_ADD(hh, server->members->table, id, sizeof member->id, member);
    return member;
}

void member_remove(struct member *member)
{
    while (member->pins > 0)
        task_wait(&member->unpinned);
    HASH_DEL(member->server->members->table, member);
}
