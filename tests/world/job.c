#include "tests/world/job.h"

#include "client/client.h"
#include "client/state.h"
#include "tests/world/tally.h"

#define MOST_RANKS 64
#define MOST_PIECES 4

struct rank {
    struct job *job;
    size_t number;
    struct process *process;
    struct client *client;
    struct client_file *file;
    uint64_t clock;
};

struct job {
    struct user *user;
    bool writes;
    struct settings settings;
    struct rank ranks[MOST_RANKS];
    size_t count;
    size_t owners[MOST_CELLS]; /* The rank that takes each cell in this step. */
    bool has_failed;
};

static bool succeeds(const struct rank *rank, const char *what, int error)
{
    trace("%s %s: %s", what, rank->job->user->path, error ? explanation(error) : "done");
    rank->job->has_failed |= error != 0;
    return !error;
}

static void connect_rank(void *arg)
{
    struct rank *rank = arg;
    const struct client_identity identity = {.role = ROLE_APPLICATION,
                                             .job = 1,
                                             .rank = (uint32_t)rank->number,
                                             .node_rank = (uint32_t)pick(2),
                                             .node_size = 2};

    succeeds(rank, "connect for", client_connect(&rank->job->settings, &identity, 0, &rank->client));
}

static void lead_open(void *arg)
{
    struct rank *rank = arg;
    const struct job *job = rank->job;
    uint16_t servers[MOST_RANKS];
    struct open_request request = {.path = job->user->path,
                                   .flags = job->writes ? OPEN_READ | OPEN_WRITE : OPEN_READ,
                                   .servers = servers,
                                   .alone = job->count == 1};

    for (size_t i = 0; i < job->count; i++)
        servers[request.server_count++] = (uint16_t)client_server(job->ranks[i].client);
    succeeds(rank, "open", client_open(rank->client, &request, &rank->file));
}

static void join_open(void *arg)
{
    struct rank *rank = arg;
    size_t length;
    const void *ticket = client_ticket(rank->job->ranks[0].file, &length);

    succeeds(rank, "join", client_join(rank->client, rank->job->user->path, ticket, length, &rank->file));
}

static struct piece piece_of(const struct cell *cell)
{
    const uint64_t length = cell->range.end - cell->range.start;

    return (struct piece){
        .offset = cell->range.start, .length = length, .memory = must_have(malloc(length)), .count = 1};
}

static bool write_cells(struct rank *rank, struct cell **cells, size_t count)
{
    struct user *user = rank->job->user;
    struct piece pieces[MOST_PIECES];
    uint32_t versions[MOST_PIECES];

    for (size_t i = 0; i < count; i++) {
        pieces[i] = piece_of(cells[i]);
        versions[i] = model_begin_write(&user->model, cells[i], pieces[i].memory);
        trace("version %u goes to %ju-%ju", versions[i], (uintmax_t)cells[i]->range.start,
              (uintmax_t)cells[i]->range.end);
    }
    const bool has_returned = succeeds(rank, "write", client_write(rank->file, pieces, count));
    for (size_t i = 0; i < count; i++) {
        if (has_returned)
            model_end_write(&user->model, cells[i], versions[i]);
        free(pieces[i].memory);
    }
    if (!has_returned)
        return false;
    if (!inode_is_behind(user->inode))
        model_require_on_disk(&user->model, user->inode, ALL_CHANGES,
                              "a write has returned, and the file has no mark");
    tally(WRITES_RETURNED);
    if (!rank->client->appenders[rank->file->ticket->tier].memory)
        tally(WRITES_OUTSIDE_DRAM);
    return true;
}

static void write_step(void *arg)
{
    struct rank *rank = arg;
    struct model *model = &rank->job->user->model;
    struct cell *cells[MOST_PIECES];
    size_t count = 0;

    for (size_t i = 0; i < model->cell_count; i++) {
        if (rank->job->owners[i] == rank->number)
            cells[count++] = &model->cells[i];
        if (count > 0 && (count == MOST_PIECES || i + 1 == model->cell_count || one_in(2))) {
            if (!write_cells(rank, cells, count))
                return;
            count = 0;
        }
    }
}

static void read_step(void *arg)
{
    struct rank *rank = arg;
    const struct user *user = rank->job->user;

    for (size_t i = 0; i < user->model.cell_count && !rank->job->has_failed; i++) {
        const struct cell *cell = &user->model.cells[i];
        uint64_t done;

        if (rank->job->owners[i] != rank->number)
            continue;
        const struct piece piece = piece_of(cell);
        if (succeeds(rank, "read", client_read(rank->file, &piece, 1, &done))) {
            const uint64_t wrong = cell_first_wrong(cell, piece.memory, done);
            if (wrong != OFFSET_LIMIT)
                fail("a read of %s gives a wrong byte at %ju, where version %u belongs", user->path,
                     (uintmax_t)wrong, cell->version);
            tally(READS_CHECKED);
        }
        free(piece.memory);
    }
}

static void resize_step(void *arg)
{
    struct rank *rank = arg;
    struct model *model = &rank->job->user->model;
    const struct range cell = model->cells[pick(model->cell_count)].range;
    const uint64_t size = one_in(4) ? 0 : one_in(2) ? cell.start : cell.end;

    trace("the size becomes %ju", (uintmax_t)size);
    model_begin_resize(model, size);
    if (succeeds(rank, "resize", client_resize(rank->file, size, false)))
        model_end_resize(model, size);
}

static void size_step(void *arg)
{
    struct rank *rank = arg;
    const struct user *user = rank->job->user;
    uint64_t size;

    if (succeeds(rank, "size of", client_size(rank->file, &size)) &&
        (size < user->model.size.start || size > user->model.size.end))
        fail("%s has %ju bytes, and not from %ju to %ju", user->path, (uintmax_t)size,
             (uintmax_t)user->model.size.start, (uintmax_t)user->model.size.end);
}

static void require_if_synchronous(const struct rank *rank, const char *claim)
{
    struct user *user = rank->job->user;

    if (rank->number != 0 || !rank->job->writes || rank->job->settings.flush != FLUSH_SYNC)
        return;
    model_require_on_disk(&user->model, user->inode, ALL_CHANGES, claim);
    tally(FLUSHES_CHECKED);
}

static void publish_step(void *arg)
{
    struct rank *rank = arg;

    succeeds(rank, "publish", client_publish(rank->file, &rank->clock));
}

static void sync_step(void *arg)
{
    struct rank *rank = arg;
    uint64_t clock = 0;

    for (size_t i = 0; i < rank->job->count; i++)
        clock = max_u64(clock, rank->job->ranks[i].clock);
    if (succeeds(rank, "sync", client_sync(rank->file, clock)))
        require_if_synchronous(rank, "a sync has waited for the disk");
}

static void close_step(void *arg)
{
    struct rank *rank = arg;

    if (succeeds(rank, "close", client_close(rank->file)))
        require_if_synchronous(rank, "a close has waited for the disk");
}

/* The ranks from `first` up to `end` take the step side by side. */
static void run_step(struct job *job, size_t first, size_t end, void (*step)(void *rank))
{
    struct thread *threads[MOST_RANKS];

    if (job->has_failed)
        return;
    for (size_t i = 0; i < MOST_CELLS; i++)
        job->owners[i] = one_in(3) ? SIZE_MAX : i > 0 && one_in(2) ? job->owners[i - 1] : pick(job->count);
    for (size_t i = first; i < end; i++)
        threads[i] = thread_start(job->ranks[i].process, step, &job->ranks[i]);
    for (size_t i = first; i < end; i++)
        job->has_failed |= !thread_join(threads[i]);
}

static void run_random_step(struct job *job)
{
    const size_t one = pick(job->count);

    switch (pick(job->writes ? 12 : 3)) {
    case 0:
    case 1:
        run_step(job, 0, job->count, read_step);
        break;
    case 2:
        run_step(job, one, one + 1, size_step);
        break;
    case 3:
        run_step(job, 0, 1, resize_step);
        break;
    case 4:
        run_step(job, 0, job->count, publish_step);
        run_step(job, 0, job->count, sync_step);
        break;
    case 5:
        thread_sleep(pick(one_in(20) ? 3 * SECONDS : 60 * MILLISECONDS));
        break;
    default:
        run_step(job, 0, job->count, write_step);
    }
}

static void make_ranks(struct job *job)
{
    const struct user *user = job->user;

    job->count = one_in(3) ? 1 : one_in(6) ? 1 + pick((uint64_t)user->nodes) : 2 + pick(3);
    for (size_t i = 0; i < job->count; i++) {
        const int node = user->home_node >= 0 ? user->home_node : (int)pick((uint64_t)user->nodes);

        job->ranks[i] = (struct rank){.job = job, .number = i, .process = process_make(node, "rank")};
        if (user->kills_ranks && one_in(3 * job->count))
            job->ranks[i].process->fuse = 1 + pick(120);
    }
}

void job_run(struct user *user, bool writes)
{
    static const enum flush_mode modes[] = {FLUSH_ASYNC, FLUSH_ASYNC, FLUSH_SYNC, FLUSH_MANUAL};
    struct job *job = NEW(struct job);

    *job = (struct job){.user = user, .writes = writes, .settings = *user->settings};
    job->settings.flush = modes[pick(sizeof modes / sizeof *modes)];
    job->settings.tier = one_in(5) ? (enum tier)pick(TIER_COUNT) : TIER_DRAM;
    job->settings.local_reads = !one_in(5);
    job->settings.source.flush = job->settings.source.tier = job->settings.source.local_reads = SOURCE_FLAG;
    make_ranks(job);
    run_step(job, 0, job->count, connect_rank);
    if (writes && !job->has_failed) {
        user->is_secured = false;
        user->has_rank_on = 0;
    }
    run_step(job, 0, 1, lead_open);
    run_step(job, 1, job->count, join_open);
    for (uint64_t steps = 1 + pick(8); steps > 0 && !job->has_failed; steps--)
        run_random_step(job);
    run_step(job, 1, job->count, close_step);
    run_step(job, 0, 1, close_step);
    if (writes && !job->has_failed && job->settings.copies > 1) {
        user->is_secured = true;
        for (size_t i = 0; i < job->count; i++)
            user->has_rank_on |= (uint64_t)1 << job->ranks[i].process->node;
    }

    /* The ranks of a job that has failed outlive each other in any order. */
    for (size_t i = 0, first = pick(job->count); i < job->count; i++) {
        struct process *process = job->ranks[(first + i) % job->count].process;

        if (process->was_killed)
            tally(RANKS_KILLED);
        if (job->has_failed && one_in(2))
            thread_sleep(pick(30 * MILLISECONDS));
        process_exit(process);
    }
    free(job);
}
