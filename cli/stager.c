#include "cli/stager.h"

#include "cli/selection.h"
#include "client/staging.h"
#include "common/direct_calls.h"
#include "common/file_key.h"

#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_THREADS 8
#define BLOCK_BYTES (256 * KIB) /* A block stays in the core's cache between the read and the write. */
/* One call to another server stages about this much, and is one step of the progress line. */
#define CALL_BYTES GIB

struct workers {
    struct client *client;
    const struct settings *settings;
    const struct stage_task *tasks;
    size_t count;
    atomic_size_t next;
    struct stage_tally *tally;
};

/* Returns whether to go on. Without a `path`, the explanation is a whole message. */
static bool note(struct stage_tally *tally, uint64_t bytes, const char *path, int error)
{
    pthread_mutex_lock(&tally->lock);
    tally->done += bytes;
    if (error && !tally->hopeless && (!path || path != tally->last_failed)) {
        progress_end(&tally->progress);
        if (path)
            fail_on("stage", path, error);
        else
            fail(error);
        tally->last_failed = path;
        tally->failed = true;
        tally->hopeless = error == -ENOSPC;
    }
    progress_update(&tally->progress, tally->done, tally->total);
    bool go_on = !tally->hopeless;
    pthread_mutex_unlock(&tally->lock);
    return go_on;
}

static int copy_range(int fd, struct range range, struct client_file *file, char *block)
{
    posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    while (!range_is_empty(range)) {
        ssize_t got = pread(fd, block, min_u64(BLOCK_BYTES, range.end - range.start), (off_t)range.start);
        if (got <= 0)
            return got < 0 ? -errno : 0;
        struct piece piece = {.offset = range.start, .length = (uint64_t)got, .memory = block, .count = 1};
        int error = client_write(file, &piece, 1);
        if (error)
            return error;
        range.start += (uint64_t)got;
    }
    return 0;
}

/* The command has seen the file, but perhaps on another node. */
static int explain_missing(void)
{
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof host);
    return explain(-ENOENT, "there is no such file on %s. Put it on a file system that every node mounts",
                   host);
}

static int stage(const struct workers *workers, const struct stage_task *task, char *block)
{
    char self[FILE_LINK_PATH_MAX];
    struct client_file *file;

    int fd = direct_open(AT_FDCWD, task->path, O_RDONLY | O_NONBLOCK, 0);
    if (fd < 0)
        return fd == -ENOENT ? explain_missing() : fd;
    /* The file is opened through its descriptor: the name could lead to another file by now, which would get
     * this one's bytes. */
    file_link_path(fd, self);
    struct open_request request = {.path = self, .flags = OPEN_STAGE, .settings = workers->settings};
    int error = client_open(workers->client, &request, &file);
    if (!error) {
        error = copy_range(fd, task->range, file, block);
        int closing = client_close(file);
        error = error ? error : closing;
    }
    close(fd);
    return error;
}

static void *work(void *arg)
{
    struct workers *workers = arg;
    char *block = aligned_alloc(4 * KIB, BLOCK_BYTES);

    for (size_t i; (i = atomic_fetch_add(&workers->next, 1)) < workers->count;) {
        const struct stage_task *task = &workers->tasks[i];
        int error = block ? stage(workers, task, block) : -ENOMEM;
        if (!note(workers->tally, task->range.end - task->range.start, task->path, error))
            break;
    }
    free(block);
    return NULL;
}

void stage_here(struct client *client, const struct settings *settings, const struct stage_task *tasks,
                size_t count, struct stage_tally *tally)
{
    struct workers workers = {
        .client = client, .settings = settings, .tasks = tasks, .count = count, .tally = tally};
    pthread_t helpers[MOST_THREADS];
    size_t started = 0;
    cpu_set_t cores;

    size_t wanted =
        sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores) : MOST_THREADS;
    wanted = min_u64(min_u64(max_u64(wanted, 2), MOST_THREADS), count);
    while (started + 1 < wanted && pthread_create(&helpers[started], NULL, work, &workers) == 0)
        started++;
    work(&workers);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
}

void stage_there(struct client *client, int server, const struct stage_task *tasks, size_t count,
                 struct stage_tally *tally)
{
    const size_t longest_task = PATH_MAX + 64;
    char *list = malloc(STAGE_LIST_MAX);

    for (bool go_on = note(tally, 0, NULL, list ? 0 : -ENOMEM); list && go_on && count > 0;) {
        size_t length = 0;
        uint64_t bytes = 0;
        for (; count > 0 && bytes < CALL_BYTES && length + longest_task < STAGE_LIST_MAX; tasks++, count--) {
            length += 1 + (size_t)snprintf(list + length, longest_task, "%" PRIu64 " %" PRIu64 " %s",
                                           tasks->range.start, tasks->range.end, tasks->path);
            bytes += tasks->range.end - tasks->range.start;
        }
        go_on = note(tally, bytes, NULL, client_stage_on(client, server, list, length));
    }
    free(list);
}

static size_t parse_tasks(char *list, size_t length, struct stage_task *tasks)
{
    size_t count = 0;

    for (char *at = list; at < list + length; at += strlen(at) + 1) {
        tasks[count].range.start = strtoull(at, &at, 10);
        tasks[count].range.end = strtoull(at, &at, 10);
        tasks[count].path = at + 1;
        count += strncmp(at, " /", 2) == 0 && tasks[count].range.end <= OFFSET_LIMIT;
    }
    return count;
}

int stage_from_input(const struct settings *settings, uint32_t index, uint32_t count)
{
    static char list[STAGE_LIST_MAX + 1];
    static struct stage_task tasks[STAGE_LIST_MAX / 3 + 1];
    const struct client_identity identity = {.role = ROLE_TOOL, .node_rank = index, .node_size = count};
    struct stage_tally tally = {.lock = PTHREAD_MUTEX_INITIALIZER};
    struct client *client;

    size_t task_count = parse_tasks(list, fread(list, 1, STAGE_LIST_MAX, stdin), tasks);
    int error = client_connect(settings, &identity, 0, &client);
    if (error)
        return fail(error);
    stage_here(client, settings, tasks, task_count, &tally);
    client_disconnect(client);
    return tally.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
