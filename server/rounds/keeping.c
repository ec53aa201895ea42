#include "server/rounds/keeping.h"

#include "common/fatal.h"
#include "server/rounds/notes.h"
#include "server/runtime/disk.h"
#include "server/runtime/task.h"

#include <stdio.h>

/* A note should come before what it describes, so that no kill leaves a hidden file that nobody knows of. But
 * a state folder that hangs must not hold up a program, or the rounds, elsewhere. */
#define NOTE_PATIENCE_SECONDS 0.25
#define LANDED_PATIENCE_SECONDS 2.0

enum kept_kind { KEPT_DELETED, KEPT_IN_PLACE, KEPT_SPARE };

/* What a kept file is found by: a deleted one by its key, a spare by its id, one in place by its file's id.
 */
struct handle {
    uint64_t kind;
    struct file_key key;
};

struct kept_file {
    struct handle handle;
    struct server *server;
    uint64_t id;
    uint64_t lane;
    struct kept_terms terms;
    char *path;
    char *hidden; /* NULL for one in place. */
    UT_hash_handle hh;
};

/* How far a file system's rounds have got. */
struct standing {
    uint64_t system;
    uint64_t landed;
    uint64_t ended;
    struct standing *next;
};

struct keeping {
    uint64_t state_device;
    struct kept_file *files;
    struct standing *standings;
    unsigned in_transit; /* Files that are on their way into the table, or out of it. */
    struct waiters settled;
};

void keeping_start(struct server *server)
{
    server->keeping = NEW(struct keeping);
    server->keeping->state_device = kept_device_of(server->settings.state_dir);
    notes_start(server);
}

static struct handle by_number(enum kept_kind kind, uint64_t number)
{
    return (struct handle){kind, {.inode = number}};
}

static struct kept_file *find(const struct server *server, struct handle handle)
{
    struct kept_file *file;

    HASH_FIND(hh, server->keeping->files, &handle, sizeof handle, file);
    return file;
}

static void end_transit(struct keeping *keeping)
{
    if (--keeping->in_transit == 0)
        task_wake_all(&keeping->settled);
}

static int unlink_hidden(void *hidden)
{
    kept_unlink(hidden);
    return 0;
}

static void remove_file(void *arg)
{
    struct kept_file *file = arg;

    if (file->hidden)
        disk_run(file->server, file->lane, unlink_hidden, file->hidden);
    notes_remove(file->server, file->id);
    end_transit(file->server->keeping);
    free(file->path);
    free(file->hidden);
    free(file);
}

/* Removes a kept file and its notes, in a task of its own. Does nothing for NULL. */
static void let_go(struct kept_file *file)
{
    if (!file)
        return;
    HASH_DEL(file->server->keeping->files, file);
    file->server->keeping->in_transit++;
    task_start(remove_file, file);
}

static struct standing *standing_of(const struct server *server, uint64_t system)
{
    struct standing *standing;

    LL_SEARCH_SCALAR(server->keeping->standings, standing, system, system);
    if (!standing) {
        standing = must_copy(&(struct standing){.system = system}, sizeof *standing);
        LL_PREPEND(server->keeping->standings, standing);
    }
    return standing;
}

static bool is_needless(const struct kept_file *file)
{
    const struct standing *standing = standing_of(file->server, file->terms.system);

    return kept_is_needless(&file->terms, standing->landed, standing->ended);
}

/* Adds a file, whose notes are written already, to the table. Its round may have ended while it was being
 * made. */
static void add(const struct kept_file *made)
{
    struct kept_file *file = must_copy(made, sizeof *made);

    file->path = file->hidden = NULL;
    must_set_text(&file->path, made->path);
    must_set_text(&file->hidden, made->hidden);
    let_go(find(file->server, file->handle));
    HASH_ADD(hh, file->server->keeping->files, handle, sizeof file->handle, file);
    if (is_needless(file))
        let_go(file);
}

/* The work on the file system, for one hidden name after another. */
struct attempt {
    struct kept_search search;
    unsigned nth;
    int fd; /* The file to link, or -1 to make a spare. */
    uint32_t permissions;
    bool unless_temporary;
    char path[PATH_MAX];
    char hidden[PATH_MAX];
};

static void begin_attempt(struct attempt *attempt, const struct server *server, uint64_t id, uint64_t lane)
{
    attempt->search = (struct kept_search){notes_place(server), id, attempt->path, lane,
                                           lane == server->keeping->state_device};
}

static int choose(void *arg)
{
    struct attempt *attempt = arg;

    return kept_choose(&attempt->search, attempt->nth, attempt->hidden) ? 0 : -EACCES;
}

static int make_hidden(void *arg)
{
    const struct attempt *attempt = arg;

    return attempt->fd >= 0 ? kept_link(attempt->fd, attempt->hidden)
                            : kept_open_unfinished(attempt->hidden, true, attempt->permissions);
}

/* Returns the result of `make_hidden`. */
static int keep_hidden(struct kept_file *file, struct attempt *attempt)
{
    struct server *server = file->server;
    int result = -EACCES;

    begin_attempt(attempt, server, file->id, file->lane);
    for (; result < 0 && disk_run(server, file->lane, choose, attempt) == 0; attempt->nth++) {
        notes_write(server, file->id, attempt->path, attempt->hidden, &file->terms);
        notes_await(server, NOTE_PATIENCE_SECONDS);
        result = disk_run(server, file->lane, make_hidden, attempt);
    }
    file->path = attempt->path;
    file->hidden = attempt->hidden;
    if (result >= 0)
        add(file);
    else if (attempt->nth > 0)
        notes_remove(server, file->id);
    return result;
}

static int find_path(void *arg)
{
    struct attempt *attempt = arg;
    const int error = file_current_path(attempt->fd, attempt->path);

    return !error && attempt->unless_temporary && kept_is_temporary(attempt->path) ? -ENOENT : error;
}

void keep_deleted_begin(struct server *server)
{
    server->keeping->in_transit++;
}

void keep_deleted_end(struct server *server, int fd, const struct file_facts *facts,
                      const struct kept_terms *terms, bool unless_temporary)
{
    struct kept_file file = {.handle = {KEPT_DELETED, facts->key}, .server = server, .lane = facts->device};
    struct attempt attempt = {.fd = fd, .unless_temporary = unless_temporary};

    if (terms && !server->is_stopping && disk_run(server, file.lane, find_path, &attempt) == 0) {
        file.id = server_new_id(server);
        file.terms = *terms;
        keep_hidden(&file, &attempt);
    }
    end_transit(server->keeping);
}

const char *kept_name(const struct server *server, const struct file_key *key)
{
    const struct kept_file *file = find(server, (struct handle){KEPT_DELETED, *key});

    return file ? file->hidden : NULL;
}

void keeping_end_unless_needed(struct server *server, const struct file_key *key)
{
    struct kept_file *file = find(server, (struct handle){KEPT_DELETED, *key});

    if (file && file->terms.first == UINT64_MAX)
        let_go(file);
}

void keep_in_place(struct server *server, const char *path, const struct kept_terms *terms)
{
    const struct kept_file file = {.handle = by_number(KEPT_IN_PLACE, terms->file),
                                   .server = server,
                                   .id = server_new_id(server),
                                   .terms = *terms,
                                   .path = (char *)path};

    notes_write(server, file.id, path, NULL, terms);
    add(&file);
    notes_await(server, NOTE_PATIENCE_SECONDS);
}

void keeping_end_in_place(struct server *server, uint64_t file)
{
    let_go(find(server, by_number(KEPT_IN_PLACE, file)));
}

int keep_spare_make(struct server *server, uint64_t id, const char *path, uint64_t lane, uint32_t permissions,
                    const struct kept_terms *terms)
{
    struct kept_file file = {
        .handle = by_number(KEPT_SPARE, id), .server = server, .id = id, .lane = lane, .terms = *terms};
    struct attempt attempt = {.fd = -1, .permissions = permissions};

    snprintf(attempt.path, sizeof attempt.path, "%s", path);
    return keep_hidden(&file, &attempt);
}

static int find_spare(void *arg)
{
    struct attempt *attempt = arg;
    int fd = -ENOENT;

    for (; fd < 0 && choose(attempt) == 0; attempt->nth++)
        fd = kept_open_unfinished(attempt->hidden, false, 0);
    return fd;
}

int keep_spare_open(struct server *server, uint64_t id, const char *path, uint64_t lane)
{
    struct attempt attempt = {.fd = -1};

    snprintf(attempt.path, sizeof attempt.path, "%s", path);
    begin_attempt(&attempt, server, id, lane);
    return disk_run(server, lane, find_spare, &attempt);
}

static int finish_hidden(void *hidden)
{
    return kept_finish(hidden);
}

int keep_spare_finish(struct server *server, uint64_t id)
{
    const struct kept_file *file = find(server, by_number(KEPT_SPARE, id));
    char hidden[PATH_MAX];

    if (!file)
        return -ERR_DROPPED;
    const uint64_t lane = file->lane;
    snprintf(hidden, sizeof hidden, "%s", file->hidden);
    const int error = disk_run(server, lane, finish_hidden, hidden);
    if (find(server, by_number(KEPT_SPARE, id)))
        return error;
    disk_run(server, lane, unlink_hidden, hidden); /* It was let go between its two names. */
    return -ERR_DROPPED;
}

void keeping_end_spare(struct server *server, uint64_t id)
{
    let_go(find(server, by_number(KEPT_SPARE, id)));
}

static void note_anew(const struct kept_file *file)
{
    notes_write(file->server, file->id, file->path, file->hidden, &file->terms);
}

void keeping_carry_over(struct server *server, uint64_t id, uint64_t cut)
{
    for (struct kept_file *file = server->keeping->files; file; file = file->hh.next) {
        if (file->terms.file == id && file->terms.last < cut) {
            file->terms.last = cut;
            note_anew(file);
        }
    }
    notes_await(server, LANDED_PATIENCE_SECONDS);
}

void keeping_follow(struct server *server, uint64_t id, const char *path)
{
    struct kept_file *file = find(server, by_number(KEPT_IN_PLACE, id));

    if (file && strcmp(file->path, path) != 0) {
        must_set_text(&file->path, path);
        note_anew(file);
    }
}

bool keeping_has_any(const struct server *server, uint64_t system)
{
    const struct kept_file *file = server->keeping->files;

    while (file && file->terms.system != system)
        file = file->hh.next;
    return file || server->keeping->in_transit > 0;
}

void keeping_note_landed(struct server *server, uint64_t system, uint64_t round)
{
    notes_write_landed(server, system, round);
    notes_await(server, LANDED_PATIENCE_SECONDS);
}

static void release(struct server *server, uint64_t system, bool takes_all)
{
    for (struct kept_file *file = server->keeping->files, *next; file; file = next) {
        next = file->hh.next;
        if (file->terms.system == system && (takes_all || is_needless(file)))
            let_go(file);
    }
}

void keeping_release(struct server *server, uint64_t system, uint64_t landed, uint64_t ended)
{
    struct standing *standing = standing_of(server, system);

    standing->landed = landed;
    standing->ended = ended;
    release(server, system, false);
}

void keeping_release_all(struct server *server, uint64_t system)
{
    release(server, system, true);
}

int on_end_keeping(struct request *request, const struct end_keeping_message *message)
{
    struct keeping *keeping = request->server->keeping;

    (void)message;
    while (keeping->in_transit > 0)
        task_wait(&keeping->settled);
    notes_finish(request->server);
    return 0;
}
