#include "server/api/turns.h"

#include "common/clock.h"
#include "common/fatal.h"
#include "server/api/private.h"
#include "server/runtime/calls.h"

#define POLL_SECONDS 2e-4
/* A turn is taken away after this many seconds, since its process may be stopped, or waiting for the disk. */
#define LONGEST_TURN 2.0

struct turn {
    uint64_t name;
    uint64_t session;
    double began;
    struct turn *next;
};

static int keeper_of(const struct server *server, uint64_t name)
{
    return (int)((name >> 32) % (uint64_t)server->count);
}

int on_take_turn(struct request *request, const struct take_turn_message *message)
{
    struct session *session = request->session;

    turn_end(session);
    session->turn = message->name;
    return peer_call(request->server, keeper_of(request->server, message->name),
                     TO_PEER(turn, message->name, session->id, false), NULL);
}

void turn_end(struct session *session)
{
    if (session->turn != 0)
        peer_post(session->server, keeper_of(session->server, session->turn),
                  TO_PEER(turn, session->turn, session->id, true));
    session->turn = 0;
}

static struct turn *find_turn(const struct server *server, uint64_t name)
{
    struct turn *turn;

    LL_SEARCH_SCALAR(server->turns, turn, name, name);
    return turn;
}

int on_turn(struct request *request, const struct turn_message *message)
{
    struct server *server = request->server;
    struct turn *turn;

    while ((turn = find_turn(server, message->name)) && !message->is_over &&
           seconds_now() - turn->began < LONGEST_TURN)
        task_sleep(POLL_SECONDS);
    if (turn && (!message->is_over || turn->session == message->session)) {
        LL_DELETE(server->turns, turn);
        free(turn);
    }
    if (!message->is_over)
        server->turns = must_copy(
            &(struct turn){message->name, message->session, seconds_now(), server->turns}, sizeof *turn);
    return 0;
}
