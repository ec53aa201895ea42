#include "server/member/step_aside.h"

#include "common/direct_calls.h"
#include "flush/primary.h"
#include "flush/primary_attempt.h"
#include "server/member/member.h"
#include "server/member/private.h"
#include "server/runtime/calls.h"
#include "server/runtime/disk.h"

struct move {
    const struct member *member;
    const char *hidden;
    int fds[2];
};

void step_aside(struct server *server, uint64_t file, const char *hidden)
{
    const struct peer_message message =
        with_tail(TO_PEER(step_aside, file, (uint32_t)server->node_first), hidden, strlen(hidden));

    if (server->local_count == 1)
        peer_call(server, server->rank, message, NULL);
    else
        replies_free(server, peer_call_all(server, message));
}

/* A number that has been closed meanwhile may be another file's now. An error of a write that is still on its
 * way shows at the new descriptor's fsync. */
static void move_descriptor(int fd, const char *hidden, const struct stat *file)
{
    struct glance glance;

    if (fd < 0 || file_glance(fd, "", AT_EMPTY_PATH, &glance) != 0 || glance.device != file->st_dev ||
        glance.inode != file->st_ino)
        return;
    const int moved = direct_open(AT_FDCWD, hidden, fcntl(fd, F_GETFL) & (O_ACCMODE | O_DIRECT | O_PATH), 0);
    if (moved >= 0) {
        dup3(moved, fd, O_CLOEXEC);
        close(moved);
    }
}

/* No other job of the lane runs meanwhile, so none opens or closes these. */
static int move_all(void *arg)
{
    const struct move *move = arg;
    const int fds[] = {move->fds[0], move->fds[1], move->member->writer_fds[0], move->member->writer_fds[1]};
    struct stat file;

    if (direct_stat(AT_FDCWD, move->hidden, &file, 0) != 0)
        return 0;
    for (size_t i = 0; i < sizeof fds / sizeof *fds; i++)
        move_descriptor(fds[i], move->hidden, &file);
    return 0;
}

int on_step_aside(struct request *request, const struct step_aside_message *message)
{
    struct server *server = request->server;
    struct member *member = member_find(server, message->file);

    if (!member || member->fd < 0 || (int)message->node_first != server->node_first)
        return 0;
    member_pin(member);
    if (member->primary)
        primary_step_aside(member->primary, request->tail);
    disk_run_alone(server, member->lane, move_all,
                   &(struct move){member,
                                  request->tail,
                                  {member->fd, member->primary ? primary_target(member->primary) : -1}});
    member_unpin(member);
    return 0;
}
