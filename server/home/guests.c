#include "server/home/guests.h"

#include "common/clock.h"
#include "server/home/lag.h"
#include "server/home/rounds.h"
#include "server/home/versions.h"
#include "server/runtime/calls.h"

void guest_join(struct server *server, uint64_t system, struct round_guest *guest)
{
    guest->rounds = rounds_of(server, system);
    LL_PREPEND(guest->rounds->guests, guest);
}

void guest_settle(const struct round_guest *guest, bool has_arrived)
{
    guest->rounds->is_failing |= !has_arrived;
    rounds_count_settled(guest->rounds);
}

void guest_note_open(const struct round_guest *guest)
{
    rounds_stir(guest->rounds, STIR_BEGIN);
}

void guest_note_close(const struct round_guest *guest, bool was_killed)
{
    *(was_killed ? &guest->rounds->killed_at : &guest->rounds->closed_at) = seconds_now();
    rounds_note_change(guest->rounds, STIR_END);
}

void guest_begin_retiring(const struct round_guest *guest, double closed_at)
{
    struct home_rounds *rounds = guest->rounds;

    if (closed_at > rounds->cut_at)
        versions_warn_cutter(rounds, closed_at);
    while (rounds->is_holding)
        task_wait(&rounds->changed);
    rounds_stir(rounds, STIR_BEGIN);
}

void guest_note_change(const struct round_guest *guest, enum stir stir)
{
    rounds_note_change(guest->rounds, stir);
}

void guest_note_version(const struct round_guest *guest, const struct file_key *key)
{
    struct server *server = guest->rounds->server;

    if (server->settings.keep_previous)
        peer_post(server, file_key_home(key, server->count), TO_PEER(version, *key));
}

void guest_note_arrival(const struct round_guest *guest, double closed_at)
{
    lag_note_peak(guest->rounds->server->homes, closed_at);
}
