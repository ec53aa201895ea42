#include "server/member/primary_host.h"

#include "common/direct_calls.h"
#include "flush/primary.h"
#include "flush/primary_attempt.h"
#include "server/hosts/on_flush.h"
#include "server/member/catalog_writer.h"
#include "server/member/descriptors.h"
#include "server/member/mirror.h"
#include "server/member/share.h"
#include "server/member/stale.h"
#include "server/member/views.h"
#include "server/rounds/keeping.h"
#include "server/runtime/calls.h"
#include "server/runtime/disk.h"

#include <stdio.h>

static int on_disk(void *arg, int (*work)(void *job), void *job)
{
    const struct member *member = arg;

    return disk_run(member->server, member->lane, work, job);
}

static int note_baseline(void *arg, const struct baseline *baseline)
{
    struct member *member = arg;

    const int error =
        catalog_note(member, (struct catalog_entry){.kind = CATALOG_DISK,
                                                    .value = baseline->may_differ,
                                                    .stamp = atomic_load(&member->server->control->clock),
                                                    .size = baseline->size,
                                                    .mtime_ns = baseline->mtime_ns});

    mirror_await(member->server);
    return error;
}

static void moved(void *arg, const char *from, const char *to)
{
    struct member *member = arg;
    char *paths;

    if (strcmp(member->path, from) != 0) /* The home has sent a newer path meanwhile. */
        return;
    catalog_note_path(member, to);
    int length = asprintf(&paths, "%s%c%s", from, '\0', to);
    must(length < 0 ? -ENOMEM : 0);
    peer_post(member->server, file_home(member->id),
              with_tail(TO_PEER(moved, member->id), paths, (size_t)length));
    free(paths);
}

int obey_mark(struct member *member, const struct mark_order *order, struct mark_answer *answer)
{
    struct server *server = member->server;
    const struct primary_host host = {member, &server->settings, on_disk, note_baseline, moved};
    const struct offer *offer = offer_find(server, order->token);
    struct mark mark = {.run = server->run, .file = member->id, .inode = member->key.inode};

    INVARIANT(offer && member->fd < 0 && member->notes);
    snprintf(mark.instance, sizeof mark.instance, "%s", server->settings.instance);
    member_hold(member, offer->fd, offer->lane);
    answer->disk = offer->disk;
    if (view_is_stale(server, &member->key))
        view_renew(server, &member->key, member->fd, member->lane);
    if (order->keeps) {
        mark.state = MARK_INTACT;
        keep_in_place(server, member->path, &order->terms);
    }
    int error = primary_create(&host, member->fd, member->path, &mark, &answer->disk, &member->primary);
    if (error)
        keeping_end_in_place(server, member->id);
    return error;
}

int obey_shrink(struct member *member, const struct shrink_order *order, struct shrink_answer *answer)
{
    return primary_shrink(member->primary, order->size, &answer->old_size);
}

int obey_prepare(struct member *member, const struct prepare_order *order, struct prepare_answer *answer)
{
    return primary_prepare(member->primary, member->path, &order->outline, &answer->preparation);
}

int obey_finish(struct member *member, const struct finish_order *order, struct finish_answer *answer)
{
    int error = share_write_end(member, &order->terms, (const uint16_t *)(order + 1),
                                primary_target(member->primary), &answer->damage);

    return error ? error
                 : primary_complete(member->primary, member->path, order->terms.plan.size, order->time,
                                    order->is_closed);
}

int obey_abort(struct member *member, const struct abort_order *order, struct abort_answer *answer)
{
    (void)order, (void)answer;
    return primary_abort(member->primary);
}

int obey_yield(struct member *member, const struct yield_order *order, struct yield_answer *answer)
{
    (void)order, (void)answer;
    return primary_yield(member->primary);
}

int obey_unmark(struct member *member, const struct unmark_order *order, struct unmark_answer *answer)
{
    int error = primary_unmark(member->primary, member->path, &order->terms, &answer->disk, &answer->changed);

    if (error)
        return error;
    keeping_end_in_place(member->server, member->id);
    if (order->has_arrived && answer->disk.links > 0)
        on_flush_announce(member->server, member->path);
    member_let_go(member);
    primary_free(member->primary);
    member->primary = NULL;
    return 0;
}

int obey_abandon(struct member *member, const struct abandon_order *order, struct abandon_answer *answer)
{
    (void)order, (void)answer;
    keeping_end_in_place(member->server, member->id);
    return primary_abandon(member->primary, member->path);
}

struct scratch {
    int fd; /* Or -1. */
    struct file_key key;
    char path[PATH_MAX];
};

static int delete_scratch(void *arg)
{
    const struct scratch *scratch = arg;
    struct file_key key;
    char path[PATH_MAX];

    if (scratch->fd < 0 || file_current_path(scratch->fd, path) != 0)
        memcpy(path, scratch->path, sizeof path);
    int fd = direct_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW, 0);
    if (fd < 0)
        return 0;
    /* The name goes first: without its mark, the file would pass for whole. */
    if (file_describe(fd, &key, NULL) == 0 && file_key_equal(&key, &scratch->key) &&
        direct_unlink(AT_FDCWD, path, 0) == 0)
        mark_remove(fd, path);
    close(fd);
    return 0;
}

/* A scratch file may have been flushed on request, and have no primary any more. */
int obey_discard(struct member *member, const struct discard_order *order, struct discard_answer *answer)
{
    struct scratch scratch = {.fd = member->fd, .key = member->key};

    (void)answer;
    if (!order->deletes)
        return primary_discard(member->primary, member->path);
    snprintf(scratch.path, sizeof scratch.path, "%s", member->path);
    return on_disk(member, delete_scratch, &scratch);
}
