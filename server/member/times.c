#include "server/member/times.h"

#include "server/member/catalog_writer.h"

/* Nodes' clocks differ, but a change must win over the one that this member knew of. If it cannot be noted,
 * recovery gives the file an earlier time. */
void member_set_time(struct member *member, int64_t now_ns, int64_t mtime_ns)
{
    struct file_time *time = &member->time;

    *time = (struct file_time){now_ns > time->changed_ns ? now_ns : time->changed_ns + 1, mtime_ns};
    catalog_note(member, (struct catalog_entry){.kind = CATALOG_TIME,
                                                .stamp = (uint64_t)time->changed_ns,
                                                .mtime_ns = mtime_ns});
}

void member_take_write_time(struct member *member)
{
    const int64_t written_ns = atomic_exchange(&member->slot->written_ns, 0);

    if (written_ns != 0 && written_ns != member->time.mtime_ns && member->is_marked)
        member_set_time(member, written_ns, written_ns);
}
