#include "cli/connection.h"
#include "cli/manifest.h"
#include "cli/output.h"
#include "cli/selection.h"
#include "cli/stager.h"
#include "common/clock.h"
#include "common/direct_calls.h"
#include "common/fatal.h"
#include "common/mark.h"
#include "common/value.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define LEAST_PART (2 * MIB) /* A file is split among servers in multiples of this. */
#define LARGEST_TASK (64 * MIB)
#define FILE_WEIGHT (64 * KIB) /* What opening a file costs, in bytes read. */

#define TICK_SECONDS 0.01

struct input {
    char *path;
    uint64_t size;
};

/* One server's part of the work. */
struct assignment {
    struct put *put;
    int server;
    struct stage_task *tasks;
    size_t count;
    uint64_t weight;
    pthread_t thread;
    bool started;
};

struct put {
    const struct settings *settings;
    struct client *client;
    struct input *inputs;
    size_t count;
    double readable_from; /* On the wall clock. */
    struct stage_tally tally;
};

static int add_file(const char *path, const struct stat *status, void *arg)
{
    struct put *put = arg;

    int fd = direct_open(AT_FDCWD, path, O_RDONLY | O_NONBLOCK, 0);
    if (fd < 0)
        return fail_on("stage", path, fd);
    int mark = mark_check(fd, path, client_run(put->client), put->settings->state_dir);
    close(fd);
    /* What the disk has of a marked file is not the file. */
    if (mark == 0 || mark == -EBUSY)
        return mark ? fail(mark) : EXIT_SUCCESS;

    struct input input = {realpath(path, NULL), (uint64_t)status->st_size};
    if (!input.path)
        return fail_on("stage", path, -errno);
    APPEND(put->inputs, put->count, input);
    put->readable_from =
        fmax(put->readable_from,
             (double)status->st_mtim.tv_sec +
                 (status->st_mtim.tv_nsec ? (double)status->st_mtim.tv_nsec * 1e-9 + TICK_SECONDS : 1));
    return EXIT_SUCCESS;
}

/* The cache notices that a file has changed by its modification time. So a file is not read while another
 * change could still get the same time: for a tick of the kernel's clock, or on Lustre for the rest of the
 * second. */
static void wait_for_clock_tick(const struct put *put)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    double left = put->readable_from - (double)now.tv_sec - (double)now.tv_nsec * 1e-9;
    if (left > 0)
        sleep_seconds(fmin(left, 1) + TICK_SECONDS);
}

/* A name counts even if it cannot be read: the user is to hear why, and not get another file in its place. */
static bool exists(const char *path)
{
    struct stat status;

    return lstat(path, &status) == 0 || (errno != ENOENT && errno != ENOTDIR && errno != ENAMETOOLONG);
}

static int add_manifest(struct put *put, const char *manifest)
{
    struct text_file file;
    int status = EXIT_SUCCESS;

    int error = strcmp(manifest, "-") == 0 ? text_file_read(STDIN_FILENO, MANIFEST_MAX, &file)
                                           : text_file_open(manifest, MANIFEST_MAX, &file);
    if (error)
        return fail_on("read", manifest, error);
    for (char *line; (line = text_file_next(&file));) {
        char shown[PATH_MAX + 256];
        const char *path;

        snprintf(shown, sizeof shown, "'%.200s' (%s, line %d)", line, manifest, file.line);
        error = manifest_path(line, exists, &path);
        if (error)
            status = fail_on("stage", shown, error);
        else if (path)
            status |= walk_files(path, add_file, put);
    }
    text_file_close(&file);
    return status;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct input *)a)->path, ((const struct input *)b)->path);
}

static void drop_repeats(struct put *put)
{
    size_t kept = 0;

    if (put->count)
        qsort(put->inputs, put->count, sizeof *put->inputs, by_path);
    for (size_t i = 0; i < put->count; i++) {
        if (kept && by_path(&put->inputs[kept - 1], &put->inputs[i]) == 0)
            free(put->inputs[i].path);
        else
            put->inputs[kept++] = put->inputs[i];
    }
    put->count = kept;
}

static void assign(struct assignment *assignment, const char *path, struct range range)
{
    do {
        struct range part = {range.start, min_u64(range.end, range.start + LARGEST_TASK)};
        APPEND(assignment->tasks, assignment->count, (struct stage_task){path, part});
        assignment->weight += FILE_WEIGHT + part.end - part.start;
        range.start = part.end;
    } while (!range_is_empty(range));
}

/* A large file goes to the servers in order, in equal runs, which is how ranks most often read it. Any other
 * goes to those that have least so far. */
static void divide(const struct input *input, struct assignment *assignments, int servers)
{
    uint64_t run = round_up(input->size / (uint64_t)servers + 1, LEAST_PART);
    int first = 0;

    if (input->size < LEAST_PART * (uint64_t)servers)
        for (int i = 1; i < servers; i++)
            if (assignments[i].weight < assignments[first].weight)
                first = i;
    for (uint64_t i = 0; i == 0 || i * run < input->size; i++)
        assign(&assignments[((uint64_t)first + i) % (uint64_t)servers], input->path,
               (struct range){i * run, min_u64((i + 1) * run, input->size)});
}

static void *stage_assignment(void *arg)
{
    struct assignment *assignment = arg;
    struct put *put = assignment->put;

    if (assignment->server == client_server(put->client))
        stage_here(put->client, put->settings, assignment->tasks, assignment->count, &put->tally);
    else
        stage_there(put->client, assignment->server, assignment->tasks, assignment->count, &put->tally);
    return NULL;
}

static void stage_all(struct put *put, bool here)
{
    int servers = here ? 1 : client_server_count(put->client);
    struct assignment *assignments = must_have(calloc((size_t)servers, sizeof *assignments));

    for (size_t i = 0; i < put->count; i++) {
        divide(&put->inputs[i], assignments, servers);
        put->tally.total += put->inputs[i].size;
    }
    for (int i = 0; i < servers; i++) {
        struct assignment *assignment = &assignments[i];
        assignment->put = put;
        assignment->server = here ? client_server(put->client) : i;
        assignment->started =
            assignment->count && pthread_create(&assignment->thread, NULL, stage_assignment, assignment) == 0;
    }
    for (int i = 0; i < servers; i++) {
        if (assignments[i].started)
            pthread_join(assignments[i].thread, NULL);
        else if (assignments[i].count)
            stage_assignment(&assignments[i]);
        free(assignments[i].tasks);
    }
    free(assignments);
    progress_end(&put->tally.progress);
}

static int report(const struct put *put, bool json, double seconds)
{
    if (json)
        return print_json(json_pack("{sI sI sf}", "files", (json_int_t)put->count, "bytes",
                                    (json_int_t)put->tally.total, "seconds", seconds));
    printf("Staged %zu file%s, %s\n", put->count, put->count == 1 ? "" : "s",
           size_text(put->tally.total).text);
    return EXIT_SUCCESS;
}

static int run_for_server(const struct invocation *invocation, const char *place)
{
    char *rest;
    unsigned long index = strtoul(place, &rest, 10);
    unsigned long count = *rest == '/' ? strtoul(rest + 1, NULL, 10) : 0;

    if (index >= count || count > UINT16_MAX)
        return usage_error(invocation, "--orders takes two numbers, such as 0/1.");
    return stage_from_input(&invocation->settings, (uint32_t)index, (uint32_t)count);
}

static int run_put(struct invocation *invocation)
{
    const char *manifest = flag_value(invocation, "manifest");
    struct put put = {.settings = &invocation->settings,
                      .tally = {.lock = PTHREAD_MUTEX_INITIALIZER, .progress = progress_begin("Staging")}};
    double start = seconds_now();

    if (flag_given(invocation, "orders"))
        return run_for_server(invocation, flag_value(invocation, "orders"));
    if (!manifest && invocation->count == 0)
        return usage_error(invocation, "name a file, a folder or a manifest to stage.");
    int error = connect_to_instance(put.settings, &put.client);
    if (error)
        return fail(error);

    await_fresh_names(invocation->arguments);
    int status = manifest ? add_manifest(&put, manifest) : EXIT_SUCCESS;
    for (char **path = invocation->arguments; *path; path++)
        status |= walk_files(*path, add_file, &put);
    drop_repeats(&put);
    wait_for_clock_tick(&put);
    stage_all(&put, flag_given(invocation, "here"));
    if (put.tally.failed)
        status = EXIT_FAILURE;
    else if (put.count || status == EXIT_SUCCESS)
        status |= report(&put, flag_given(invocation, "json"), seconds_now() - start);

    for (size_t i = 0; i < put.count; i++)
        free(put.inputs[i].path);
    free(put.inputs);
    client_disconnect(put.client);
    return status;
}

const struct command put_command = {
    .name = "put",
    .usage = "[PATH...]",
    .summary = "Stage files into the cache, so that they are read from memory",
    .details =
        "All servers read at once, each a part of every large file. The files stay where they are, "
        "unchanged, "
        "and their cached copies give way when writers need the room. A folder stands for the files below "
        "it. "
        "A file that has not been flushed yet is left as it is.\n"
        "A manifest is UTF-8 text with one path on each line, relative to the current folder. A line that "
        "names a file as it stands is that file. Any other may be blank, a comment, or a path in quotes or "
        "with ' # comment' after it.",
    .flags = {{"manifest", "FILE", "Stage the paths that this file lists; - is standard input", 'm'},
              {"here", NULL, "Stage everything on this node", 0},
              {"orders", "I/N", "Used by server I of a node's N to stage its part", 0},
              JSON_FLAG},
    .most_arguments = ANY_NUMBER,
    .run = run_put,
};
