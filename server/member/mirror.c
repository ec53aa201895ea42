#include "server/member/mirror.h"

#include "common/direct_calls.h"
#include "common/fatal.h"
#include "recovery/board.h"
#include "server/runtime/calls.h"
#include "server/runtime/roles.h"
#include "store/names.h"

struct mirror {
    uint64_t sent; /* Both count messages. */
    uint64_t checked;
    bool is_broken;
};

void mirror_begin(struct server *server)
{
    if (server->mirror || own_role(server)->partner == NO_SERVER)
        return;
    server->mirror = NEW(struct mirror);
    mirror_renew(server);
}

static void post(struct server *server, struct peer_message message)
{
    server->mirror->sent++;
    peer_post(server, own_role(server)->partner, message);
}

/* If the catalog cannot be read, the partner gets an empty one, and takes that for a failure. */
void mirror_renew(struct server *server)
{
    char path[PATH_MAX];
    char *bytes = NULL;
    size_t length = 0;

    if (!server->mirror)
        return;
    run_file_path(path, server->folder, server->run, server->rank, RUN_CATALOG);
    const int fd = direct_open(AT_FDCWD, path, O_RDONLY, 0);
    if (fd >= 0) {
        read_whole_file(fd, &bytes, &length);
        close(fd);
    }
    post(server, with_tail(TO_PEER(copy_catalog, 0), bytes, length));
    free(bytes);
}

void mirror_entry(struct server *server, const struct catalog_entry *entry, const void *text)
{
    if (server->mirror)
        post(server, with_tail(TO_PEER(copy_entry, *entry), text, entry->text_length));
}

int mirror_await(struct server *server)
{
    struct mirror *mirror = server->mirror;

    if (!mirror)
        return -ERR_NO_PARTNER;
    const uint64_t sent = mirror->sent;
    if (mirror->checked < sent) {
        mirror->is_broken = peer_call(server, own_role(server)->partner, TO_PEER(copy_check, 0), NULL) != 0;
        mirror->checked = max_u64(mirror->checked, sent);
    }
    return mirror->is_broken ? -ERR_NO_COPY : 0;
}
