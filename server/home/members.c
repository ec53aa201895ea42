#include "server/home/members.h"

#include "common/stamp.h"
#include "server/home/copies.h"
#include "server/home/file.h"
#include "server/runtime/roles.h"

void home_add_members(struct home_file *file, const uint16_t *servers, size_t count, uint16_t origin)
{
    const size_t before = file->member_count;
    uint8_t known[MAX_SERVERS / 8];

    memset(known, 0, (size_t)file->server->count / 8 + (file->server->count < MAX_SERVERS));
    for (size_t i = 0; i < before; i++)
        known[file->members[i] / 8] |= 1 << file->members[i] % 8;
    /* Files begin their list of shards at different servers. */
    for (size_t i = 0; i <= count; i++) {
        uint16_t server = i < count ? servers[(i + file->key.inode) % count] : origin;
        if (!(known[server / 8] >> server % 8 & 1))
            APPEND(file->members, file->member_count, server);
        known[server / 8] |= 1 << server % 8;
    }
    if (before == 0)
        file->shard_count = file->member_count;
    if (before == 1 && file->member_count > 1)
        free(home_order_each(file, file->members, 1, ORDER_TO(end_solo)));
}

int home_attach(struct home_file *file, bool writing)
{
    INVARIANT(file->path);
    const size_t list_bytes = file->member_count * sizeof *file->members;
    const size_t length = list_bytes + strlen(file->path);
    char *tail = must_have(malloc(length + 1));
    const struct order order = ORDER_TO(attach, file->key, file->progress.through, file->disk_limit,
                                        home_is_marked(file) ? file->base : 0, (uint32_t)file->member_count,
                                        (uint32_t)file->shard_count, (uint8_t)file->mode,
                                        home_is_marked(file) || writing, writing, file->state != FILE_WRITING,
                                        file->is_demoted, home_is_copied(file), file->traits.is_private);

    memcpy(mempcpy(tail, file->members, list_bytes), file->path, length - list_bytes + 1);
    int error = home_order(file, order_with_tail(order, tail, length)).status;
    free(tail);
    return error;
}

static bool is_among(const uint16_t *servers, size_t count, int server)
{
    for (size_t i = 0; i < count; i++) {
        if (servers[i] == server)
            return true;
    }
    return false;
}

void home_enlist_storage(struct home_file *file)
{
    const size_t before = file->member_count;
    uint16_t *storage = NULL;
    size_t count = 0;

    for (size_t i = 0; i < before; i++) {
        const int server = role_of(file->server, file->members[i])->storage;

        if (role_reaches_file(file->server, file->members[i], server, file->traits.is_private) &&
            !is_among(storage, count, server))
            APPEND(storage, count, (uint16_t)server);
    }
    if (count > 0 && !file->is_deleted && home_size(file) >= SPREAD_FROM) {
        home_add_members(file, storage, count, storage[0]);
        if (file->member_count > before)
            home_attach(file, false);
        home_unlock(file);
        free(home_order_each(file, storage, count, ORDER_TO(hold)));
        mutex_lock(&file->mutex);
    }
    free(storage);
}
