#include "server/member/slots.h"

#include "server/member/private.h"
#include "server/member/views.h"
#include "server/runtime/calls.h"

struct slots {
    uint32_t made;
    uint32_t free_count;
    uint32_t *free;
};

void slots_start(struct server *server)
{
    server->slots = NEW(struct slots);
    server->slots->free = must_have(malloc(MAX_SLOTS * sizeof(uint32_t)));
}

bool member_admits(const struct member *member, bool writer)
{
    return member->admits >= (writer ? ADMIT_ALL : ADMIT_READERS);
}

/* A rank whose leader has died may still hold the file, or be about to join it. */
void member_restrict(struct member *member, enum admission admits)
{
    member->admits = admits < member->admits ? admits : member->admits;
    member->has_strays |= (admits == ADMIT_READERS && member->write_handles > 0) ||
                          (admits == ADMIT_NOBODY && member->handles > 0);
}

uint32_t member_slot_number(const struct member *member)
{
    return (uint32_t)(member->slot - member->server->control->slots);
}

void member_show(struct member *member)
{
    if (!member->slot)
        return;
    atomic_store(&member->slot->epoch, member->epoch);
    atomic_store(&member->slot->disk_limit, member->disk_limit);
    atomic_store(&member->slot->disk_size, member->disk_size);
    atomic_store(&member->slot->flags, (member->is_solo ? SLOT_SOLO : 0) |
                                           (member->is_marked ? SLOT_WRITABLE : 0) |
                                           (member_is_demoted(member) ? SLOT_DEMOTED : 0) |
                                           (view_is_stale(member->server, &member->key) ? SLOT_STALE : 0));
}

static void show_leases(struct member *member, bool held)
{
    for (size_t i = 0; i < member->lease_count; i++)
        control_set_lease(member->server->control, member_slot_number(member), member->leases[i], held);
}

void member_set_lease(struct member *member, uint64_t range_index, bool held)
{
    if (held)
        APPEND(member->leases, member->lease_count, range_index);
    for (size_t i = member->lease_count; !held && i-- > 0;) {
        if (member->leases[i] == range_index)
            member->leases[i] = member->leases[--member->lease_count];
    }
    if (member->slot)
        control_set_lease(member->server->control, member_slot_number(member), range_index, held);
}

static int take_slot(struct member *member)
{
    struct slots *slots = member->server->slots;

    if (slots->free_count == 0 && slots->made == MAX_SLOTS)
        return explain(-ENFILE, "cannot open %s: a server takes %d open files at most. Close some",
                       member->path, MAX_SLOTS);
    uint32_t number = slots->free_count ? slots->free[--slots->free_count] : slots->made++;
    member->slot = &member->server->control->slots[number];
    atomic_store(&member->slot->size, member->size);
    atomic_store(&member->slot->written_ns, 0);
    atomic_store(&member->slot->appender, 0);
    member_show(member);
    show_leases(member, true);
    return 0;
}

int member_add_handle(struct member *member, bool writes)
{
    int error = member->slot ? 0 : take_slot(member);

    if (error)
        return error;
    member->handles++;
    member->write_handles += writes;
    return 0;
}

bool member_is_demoted(const struct member *member)
{
    return member->demotion != NOT_DEMOTED;
}

void member_demote(struct member *member, bool is_final)
{
    if (member->demotion != DEMOTION_FINAL)
        member->demotion = is_final ? DEMOTION_FINAL : DEMOTION_BEGUN;
    if (is_final)
        member->write_handles = 0;
    member_show(member);
}

void member_end_append(struct member *member, uint32_t ring)
{
    atomic_compare_exchange_strong(&member->slot->appender, &(uint32_t){ring + 1}, 0);
}

void member_note_killed_writer(struct member *member)
{
    member->has_lost_writer = true;
}

void member_remove_handle(struct member *member, bool writes)
{
    struct slots *slots = member->server->slots;
    const bool was_last_writer = writes && member->demotion != DEMOTION_FINAL && --member->write_handles == 0;

    if (--member->handles == 0) {
        show_leases(member, false);
        slots->free[slots->free_count++] = member_slot_number(member);
        member->slot = NULL;
    }
    if (member->has_strays && (was_last_writer || member->handles == 0)) {
        member->has_strays = false;
        peer_post(member->server, file_home(member->id), TO_PEER(strays_gone, member->id));
    }
}
