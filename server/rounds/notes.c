#include "server/rounds/notes.h"

#include "common/clock.h"
#include "common/fatal.h"
#include "server/runtime/disk.h"
#include "server/runtime/loop.h"
#include "server/runtime/task.h"

enum change_kind { WRITE, REMOVE, WRITE_LANDED };

struct change {
    enum change_kind kind;
    struct kept_place place;
    uint64_t id;
    char *path;
    char *hidden;
    struct kept_terms terms;
    struct change *prev, *next;
};

struct notes {
    struct change *changes;
    uint64_t asked;
    uint64_t done;
    bool is_working;
    double began_at; /* The change that is being made. */
    bool has_alarm;
    struct waiters changed;
};

void notes_start(struct server *server)
{
    server->notes = NEW(struct notes);
}

struct kept_place notes_place(const struct server *server)
{
    return (struct kept_place){server->settings.state_dir, server->run, KEPT_FORMAT};
}

static int make_change(void *arg)
{
    const struct change *change = arg;

    if (change->kind == WRITE)
        return kept_note(change->place, change->id, change->path, change->hidden, &change->terms);
    if (change->kind == WRITE_LANDED)
        return kept_note_landed(change->place, change->terms.system, change->terms.last);
    kept_remove_notes(change->place, change->id);
    return 0;
}

static void work_off(void *arg)
{
    struct server *server = arg;
    struct notes *notes = server->notes;

    for (struct change *change; (change = notes->changes);) {
        notes->began_at = seconds_now();
        disk_run(server, LANE_STATE_FOLDER, make_change, change);
        DL_DELETE(notes->changes, change);
        free(change->path);
        free(change->hidden);
        free(change);
        notes->done++;
        task_wake_all(&notes->changed);
    }
    notes->is_working = false;
}

static struct change *ask_for(struct server *server, struct change asked)
{
    struct notes *notes = server->notes;
    struct change *change = must_copy(&asked, sizeof asked);

    change->place = notes_place(server);
    if (!notes->is_working)
        notes->began_at = seconds_now();
    DL_APPEND(notes->changes, change);
    notes->asked++;
    task_start_once(&notes->is_working, work_off, server);
    return change;
}

void notes_write(struct server *server, uint64_t id, const char *path, const char *hidden,
                 const struct kept_terms *terms)
{
    struct change *change = ask_for(server, (struct change){.kind = WRITE, .id = id, .terms = *terms});

    must_set_text(&change->path, path);
    must_set_text(&change->hidden, hidden);
}

void notes_remove(struct server *server, uint64_t id)
{
    ask_for(server, (struct change){.kind = REMOVE, .id = id});
}

void notes_write_landed(struct server *server, uint64_t system, uint64_t round)
{
    ask_for(server, (struct change){.kind = WRITE_LANDED, .terms = {.system = system, .last = round}});
}

static void on_alarm(void *arg)
{
    struct notes *notes = arg;

    notes->has_alarm = false;
    task_wake_all(&notes->changed);
}

void notes_await(struct server *server, double patience)
{
    struct notes *notes = server->notes;
    const uint64_t wanted = notes->asked;

    while (notes->done < wanted && seconds_now() < notes->began_at + patience) {
        if (!notes->has_alarm)
            loop_after(0.05, on_alarm, notes);
        notes->has_alarm = true;
        task_wait(&notes->changed);
    }
}

void notes_finish(struct server *server)
{
    while (server->notes->changes)
        task_wait(&server->notes->changed);
}
