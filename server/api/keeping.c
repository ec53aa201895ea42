#include "server/api/keeping.h"

#include "common/clock.h"
#include "common/direct_calls.h"
#include "common/fatal.h"
#include "common/kept.h"
#include "common/mark.h"
#include "server/runtime/calls.h"
#include "server/runtime/disk.h"
#include "server/runtime/loop.h"
#include "server/runtime/task.h"

#include <math.h>

#define WATCH_SECONDS 0.1
#define NOTE_PATIENCE_SECONDS 0.25

struct kept_file {
    struct file_key key;
    uint64_t id;
    uint64_t lane;
    double deleted_at;
    char *hidden;
    UT_hash_handle hh;
};

/* A change to the notes in the state folder: with a path, a note to write; without, the file's notes to
 * remove.
 */
struct note {
    struct kept_place place;
    uint64_t id;
    char *path;
    char *hidden;
    double asked_at;
    struct note *prev, *next;
};

struct keeping {
    uint64_t state_device;
    struct kept_file *files; /* Oldest first. */
    bool is_watching;
    struct note *notes; /* They are dealt with one at a time, in order. */
    uint64_t notes_asked;
    uint64_t notes_done;
    bool is_noting;
    struct waiters noted;
};

static struct kept_place place_of(const struct server *server)
{
    return (struct kept_place){server->settings.state_dir, server->run};
}

void keeping_start(struct server *server)
{
    struct stat status;
    const bool is_usable = direct_stat(AT_FDCWD, server->settings.state_dir, &status, 0) == 0 &&
                           access(server->settings.state_dir, W_OK) == 0;

    server->keeping = NEW(struct keeping);
    server->keeping->state_device = is_usable ? status.st_dev : LANE_UNKNOWN;
}

static struct backlog_reply ask_backlog(struct server *server, bool exact)
{
    struct packet **replies = peer_call_all(server, TO_PEER(backlog, exact));
    struct backlog_reply all = {-1, INFINITY, false};

    for (int rank = 0; rank < server->count; rank++) {
        const struct backlog_reply *one = (const void *)replies[rank]->body;
        all = (struct backlog_reply){fmax(all.oldest, one->oldest), fmin(all.discarded, one->discarded),
                                     all.short_of_space || one->short_of_space};
    }
    replies_free(server, replies);
    return all;
}

static int change_notes(void *arg)
{
    const struct note *note = arg;

    if (note->path)
        return kept_note(note->place, note->id, note->path, note->hidden);
    kept_remove_notes(note->place, note->id);
    return 0;
}

static void work_off_notes(void *arg)
{
    struct server *server = arg;
    struct keeping *keeping = server->keeping;

    for (struct note *note; (note = keeping->notes);) {
        disk_run(server, LANE_STATE_FOLDER, change_notes, note);
        DL_DELETE(keeping->notes, note);
        free(note->path);
        free(note->hidden);
        free(note);
        keeping->notes_done++;
        task_wake_all(&keeping->noted);
    }
    keeping->is_noting = false;
}

static void ask_for_note(struct server *server, uint64_t id, const char *path, const char *hidden)
{
    struct keeping *keeping = server->keeping;
    struct note *note = NEW(struct note);

    *note = (struct note){.place = place_of(server), .id = id, .asked_at = seconds_now()};
    must_set_text(&note->path, path);
    must_set_text(&note->hidden, hidden);
    DL_APPEND(keeping->notes, note);
    keeping->notes_asked++;
    task_start_once(&keeping->is_noting, work_off_notes, server);
}

static void wake_all(void *waiters)
{
    task_wake_all(waiters);
}

/* A note should come before its link, so that no kill leaves a hidden file that nobody knows of. But a state
 * folder that hangs must not hold up a deletion elsewhere. */
static void await_notes(struct keeping *keeping)
{
    const uint64_t wanted = keeping->notes_asked;
    const double deadline = keeping->notes->asked_at + NOTE_PATIENCE_SECONDS;

    loop_after(deadline - seconds_now() + WATCH_SECONDS / 10, wake_all, &keeping->noted);
    while (keeping->notes_done < wanted && seconds_now() < deadline)
        task_wait(&keeping->noted);
}

static int unlink_hidden(void *hidden)
{
    kept_unlink(hidden);
    return 0;
}

struct release {
    struct server *server;
    struct kept_file *file;
};

static void let_go(void *arg)
{
    struct release *release = arg;

    disk_run(release->server, release->file->lane, unlink_hidden, release->file->hidden);
    if (!release->server->is_stopping)
        ask_for_note(release->server, release->file->id, NULL, NULL);
    free(release->file->hidden);
    free(release->file);
    free(release);
}

/* A successor that was itself deleted before it arrived passes the duty on to the next. But a user who
 * deletes files to make room for a flush must get that room. */
static void watch(void *arg)
{
    struct server *server = arg;
    struct keeping *keeping = server->keeping;

    for (task_sleep(WATCH_SECONDS); keeping->files && !server->is_stopping; task_sleep(WATCH_SECONDS)) {
        const double asked_at = seconds_now();
        const struct backlog_reply backlog = ask_backlog(server, true);

        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow uthash. */
        for (struct kept_file *oldest;
             !server->is_stopping && (oldest = keeping->files) && oldest->deleted_at < asked_at;) {
            if (backlog.oldest >= fmin(asked_at - oldest->deleted_at, backlog.discarded) &&
                !backlog.short_of_space)
                break;
            HASH_DEL(keeping->files, oldest);
            task_start(let_go, must_copy(&(struct release){server, oldest}, sizeof(struct release)));
        }
    }
    keeping->is_watching = false;
}

/* The search for a folder that takes the hidden name. */
struct search {
    struct kept_place place;
    uint64_t id;
    int fd;
    uint64_t device;
    bool state_is_near;
    unsigned tries;
    char path[PATH_MAX];
    char hidden[PATH_MAX];
};

/* A file with a mark is not whole, and not worth keeping. */
static int choose(void *arg)
{
    struct search *search = arg;
    struct mark mark;

    if (search->tries == 0 &&
        (mark_read(search->fd, &mark) != -ENODATA || file_current_path(search->fd, search->path)))
        return -ENOENT;
    return kept_choose(search->place, search->id, search->path, search->device, search->state_is_near,
                       search->tries, search->hidden)
               ? 0
               : -ENOENT;
}

static int make_link(void *arg)
{
    const struct search *search = arg;

    return kept_link(search->fd, search->hidden);
}

static bool give_hidden_name(struct server *server, struct search *search)
{
    for (; disk_run(server, search->device, choose, search) == 0 && !server->is_stopping; search->tries++) {
        ask_for_note(server, search->id, search->path, search->hidden);
        await_notes(server->keeping);
        if (disk_run(server, search->device, make_link, search) == 0)
            return true;
    }
    if (search->tries > 0 && !server->is_stopping)
        ask_for_note(server, search->id, NULL, NULL);
    return false;
}

void keep_file(struct server *server, int fd, const struct file_facts *facts)
{
    struct keeping *keeping = server->keeping;

    if (!server->settings.keep_previous || server->is_stopping)
        return;
    const struct backlog_reply backlog = ask_backlog(server, false);
    if (backlog.oldest < 0 || backlog.short_of_space || is_kept(server, &facts->key))
        return;
    struct search search = {.place = place_of(server),
                            .id = server_new_id(server),
                            .fd = fd,
                            .device = facts->device,
                            .state_is_near = facts->device == keeping->state_device};
    if (!give_hidden_name(server, &search))
        return;

    struct kept_file *file = NEW(struct kept_file);
    *file = (struct kept_file){
        .key = facts->key, .id = search.id, .lane = facts->device, .deleted_at = seconds_now()};
    must_set_text(&file->hidden, search.hidden);
    HASH_ADD(hh, keeping->files, key, sizeof file->key, file);
    task_start_once(&keeping->is_watching, watch, server);
}

bool is_kept(const struct server *server, const struct file_key *key)
{
    struct kept_file *file;

    HASH_FIND(hh, server->keeping->files, key, sizeof *key, file);
    return file != NULL;
}

void keeping_stop(struct server *server)
{
    while (server->keeping->notes)
        task_wait(&server->keeping->noted);
}
