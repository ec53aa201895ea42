#include "tests/world/user.h"

#include "client/client.h"
#include "client/names.h"
#include "common/direct_calls.h"
#include "common/whole_io.h"
#include "tests/world/job.h"
#include "tests/world/platform.h"
#include "tests/world/tally.h"

#include <stdio.h>

#define STEP_PATIENCE (25 * SECONDS) /* A long stall lasts longer, and nothing else should. */

struct tool {
    const struct settings *settings;
    void (*body)(struct client *client, void *arg);
    void *arg;
    bool has_run;
};

static void connect_and_run(void *arg)
{
    struct tool *tool = arg;
    struct client *client;

    if (client_connect(tool->settings, &(struct client_identity){.role = ROLE_TOOL}, 0, &client) != 0)
        return;
    tool->body(client, tool->arg);
    tool->has_run = true;
}

bool run_tool(const struct settings *settings, int node, void (*body)(struct client *client, void *arg),
              void *arg)
{
    struct process *process = process_make(node, "tool");
    struct tool tool = {settings, body, arg, false};

    thread_join(thread_start(process, connect_and_run, &tool));
    process_exit(process);
    return tool.has_run;
}

static int pick_node(const struct user *user)
{
    return user->home_node >= 0 ? user->home_node : (int)pick((uint64_t)user->nodes);
}

/* Promise 5: a file without its mark passes for whole. */
static void check_unmarked(void *arg)
{
    struct user *user = arg;

    model_require_on_disk(&user->model, user->inode, ALL_CHANGES, "the mark has come off");
    tally(UNMARKS_CHECKED);
}

static void make_folder(const struct user *user, const char *path)
{
    const struct place place = place_find(user->home_node, path);

    if (!place.inode)
        place_create(&place, S_IFDIR | 0700);
}

static void create_file(struct user *user)
{
    const struct place place = place_find(user->home_node, user->path);

    user->inode = place_create(&place, S_IFREG | 0600);
    user->inode->on_unmark = check_unmarked;
    user->inode->watcher = user;
    user->is_secured = false;
    model_make(&user->model, user->writes_much);
}

static int act(struct client *client, const char *path, enum file_action action)
{
    const int fd = direct_open(AT_FDCWD, path, O_PATH, 0);
    const int error = fd < 0 ? fd : client_act(client, fd, action, 0, NULL);

    trace("action %d on %s: %s", action, path, error ? explanation(error) : "done");
    return error;
}

/* Promise 4: no command succeeds unless that is so. */
static void flush_file(struct client *client, void *arg)
{
    static const enum file_action actions[] = {FILE_FLUSH, FILE_FLUSH, FILE_WAIT, FILE_RELEASE};
    struct user *user = arg;
    const int error = act(client, user->path, actions[pick(sizeof actions / sizeof *actions)]);

    if (!error)
        model_require_on_disk(&user->model, user->inode, ALL_CHANGES, "a flush has succeeded");
    tally(error ? FLUSHES_FAILED : FLUSHES_CHECKED);
}

static void stage_file(struct client *client, void *arg)
{
    const struct user *user = arg;
    struct client_file *file;
    int error = 0;

    if (client_open(client, &(struct open_request){.path = user->path, .flags = OPEN_STAGE}, &file) != 0)
        return;
    for (size_t i = 0; !error && i < user->model.cell_count; i++) {
        const struct range range =
            range_intersect(user->model.cells[i].range, (struct range){0, user->inode->size});
        const struct piece piece = {.offset = range.start,
                                    .length = range.end - range.start,
                                    .memory = inode_bytes(user->inode) + range.start,
                                    .count = 1};

        error = range_is_empty(range) ? 0 : client_write(file, &piece, 1);
    }
    client_close(file);
}

static void list_files(struct client *client, void *arg)
{
    char *json = NULL;

    (void)arg;
    client_status(client, true, &json);
    free(json);
}

/* Renames the file, or moves its folder into a new one. Gives the old path of a folder, and else "". */
static void move(struct user *user, int node, char old_folder[sizeof user->folder])
{
    const char *top = user->home_node < 0 ? "/pfs/work" : "/local/work";
    char old_path[sizeof user->path];

    memcpy(old_path, user->path, sizeof old_path);
    *old_folder = '\0';
    if (one_in(2)) {
        snprintf(user->path, sizeof user->path, "%s/f%u", user->folder, ++user->moves);
        place_rename(node, old_path, user->path);
    } else {
        memcpy(old_folder, user->folder, sizeof user->folder);
        snprintf(user->folder, sizeof user->folder, "%s/moved%d-%u", top, user->number, ++user->moves);
        make_folder(user, user->folder);
        snprintf(user->folder + strlen(user->folder), sizeof "/d", "/d");
        snprintf(user->path, sizeof user->path, "%s%s", user->folder, strrchr(old_path, '/'));
        place_rename(node, old_folder, user->folder);
    }
    trace("%s is now %s", old_path, user->path);
    user->has_moved_unseen = true;
}

void user_move_unseen(struct user *user)
{
    char old_folder[sizeof user->folder];

    if (user->inode && !user->has_moved_unseen)
        move(user, pick_node(user), old_folder);
}

static int tell_of_rename(struct client *client, const char *path)
{
    const int fd = direct_open(AT_FDCWD, path, O_PATH, 0);

    return fd < 0 ? fd : client_renamed(client, fd, 0);
}

static void move_with_guard(struct client *client, void *arg)
{
    struct user *user = arg;
    char old_folder[sizeof user->folder];

    move(user, this_process()->node, old_folder);
    const int error = *old_folder ? client_folder_renamed(client, old_folder, user->folder, false)
                                  : tell_of_rename(client, user->path);
    user->has_moved_unseen = error != 0;
}

static void delete_file(struct client *client, void *arg)
{
    struct user *user = arg;
    const int fd = direct_open(AT_FDCWD, user->path, O_PATH, 0);

    if (fd < 0)
        return;
    struct removal removal;
    const bool is_doomed = client_doom(client, fd, true, &removal) == 0;
    const struct place place = place_find(this_process()->node, user->path);
    place_unlink(&place, this_process()->node, user->path);
    trace("%s is deleted", user->path);
    user->inode->on_unmark = NULL;
    user->inode = NULL;
    if (is_doomed)
        client_unlinked(client, fd, &removal);
}

static void take_step(struct user *user)
{
    static void (*const tools[])(struct client *, void *) = {flush_file, flush_file,      stage_file,
                                                             list_files, move_with_guard, delete_file};
    void (*tool)(struct client *, void *) = tools[pick(sizeof tools / sizeof *tools)];

    if (!user->inode)
        create_file(user);
    if (one_in(2))
        job_run(user, !one_in(4));
    else if (one_in(4))
        thread_sleep(pick(one_in(10) ? 3 * SECONDS : 50 * MILLISECONDS));
    else if (one_in(12))
        user_move_unseen(user);
    else if (tool != move_with_guard || !user->has_moved_unseen)
        run_tool(user->settings, pick_node(user), tool, user);
}

void user_work(void *arg)
{
    struct user *user = arg;
    const char *top = user->home_node < 0 ? "/pfs/work" : "/local/work";

    make_folder(user, top);
    snprintf(user->folder, sizeof user->folder, "%s/d%d", top, user->number);
    snprintf(user->path, sizeof user->path, "%s/f", user->folder);
    make_folder(user, user->folder);
    create_file(user);
    job_run(user, true);
    for (uint64_t steps = pick(12); steps > 0 && !servers_are_dying(); steps--) {
        const uint64_t began = network.now;

        take_step(user);
        /* Promise 3: long stalls are those of /pfs and /home, which this file does not need. But for want
         * of a copy its close waits for the flush, which may have to note a kept version in /home. */
        const bool may_wait = user->settings->copies > 1 && disk_of(0, DISK_HOME)->stalled_until > began;
        if (user->home_node >= 0 && !may_wait && network.now - began > STEP_PATIENCE)
            fail("a step on %s has waited for another file system", user->path);
        if (user->home_node >= 0 && disk_of(0, DISK_PFS)->stalled_until > network.now + STEP_PATIENCE)
            tally(WORK_BESIDE_A_STALL);
    }
}
