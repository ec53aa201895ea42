#include "server/member/views.h"

#include "common/clock.h"

#include <math.h>

#define NEXT_LOOK_SECONDS 0.05

struct moved_folder {
    double until;
    struct moved_folder *prev, *next;
    char path[];
};

struct views {
    struct moved_folder *folders; /* Oldest first. */
    struct view *table;           /* Oldest first. */
};

void views_start(struct server *server)
{
    server->views = NEW(struct views);
}

struct view *view_find(const struct server *server, const struct file_key *key)
{
    struct view *view;

    HASH_FIND(hh, server->views->table, key, sizeof *key, view);
    return view;
}

static void forget_old(struct views *views, double now)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the next one heads the table. */
    while (views->table && views->table->until < now) {
        struct view *oldest = views->table;

        HASH_DEL(views->table, oldest); /* NOLINT(clang-analyzer-unix.Malloc) */
        free(oldest);
    }
}

struct view *view_add(struct server *server, const struct file_key *key, double seconds)
{
    const double now = seconds_now();

    forget_old(server->views, now);
    struct view *view = view_find(server, key);
    if (view)
        HASH_DEL(server->views->table, view);
    else
        view = must_copy(&(struct view){.key = *key}, sizeof *view);
    HASH_ADD(hh, server->views->table, key, sizeof view->key, view);
    view->until = now + seconds;
    return view;
}

void view_note_wait(struct server *server, double seconds)
{
    server->activity.stale_until =
        fmax(server->activity.stale_until, seconds_now() + seconds + NEXT_LOOK_SECONDS);
}

bool view_is_stale(const struct server *server, const struct file_key *key)
{
    const struct view *view = view_find(server, key);

    return view && view->renewed < view->changes && seconds_now() < view->until;
}

bool name_is_stale(const struct server *server, const struct file_key *key, uint64_t name)
{
    const struct view *view = view_find(server, key);
    bool is_lost = false;

    for (size_t i = 0; view && name != 0 && i < LOST_NAMES; i++)
        is_lost |= view->lost_names[i] == name;
    return is_lost && seconds_now() < view->until;
}

void view_note_folder(struct server *server, const char *path)
{
    struct views *views = server->views;
    struct moved_folder *folder = must_have(malloc(sizeof *folder + strlen(path) + 1));
    const double now = seconds_now();

    for (struct moved_folder *oldest; (oldest = views->folders) && oldest->until < now;) {
        DL_DELETE(views->folders, oldest);
        free(oldest);
    }
    folder->until = now + TIMED_SECONDS;
    memcpy(folder->path, path, strlen(path) + 1);
    DL_APPEND(views->folders, folder);
}

double view_folder_wait(const struct server *server, const char *path)
{
    double until = 0;

    for (const struct moved_folder *folder = server->views->folders; folder; folder = folder->next) {
        const size_t length = strlen(folder->path);

        if (strncmp(path, folder->path, length) == 0 && path[length] == '/')
            until = folder->until;
    }
    return fmax(0, until - seconds_now());
}
