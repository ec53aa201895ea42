#include "tests/world/checkpoints.h"

#include "client/client.h"
#include "client/keep_alone.h"
#include "client/names.h"
#include "common/direct_calls.h"
#include "recovery/recovery.h"
#include "recovery/step.h"
#include "store/record.h"
#include "tests/world/disks.h"
#include "tests/world/platform.h"
#include "tests/world/tally.h"

#include <math.h>
#include <stdio.h>

#define MOST_FILES 4
#define MOST_RANKS 4
#define MOST_STEPS 64
#define PIECE (8 * KIB)

/* The disk's slow calls, and the messages, add this much to a flush. */
#define SLACK (250 * MILLISECONDS)

enum way { DELETE, DELETE_EACH, DELETE_FIRST, RENAME, REWRITE, TRUNCATE, WAYS };

struct rank {
    size_t number;
    struct process *process;
    struct client *client;
    struct client_file *file;
};

static struct {
    int servers;
    struct settings settings;
    enum way way;
    uint64_t compute;
    uint64_t sizes[MOST_FILES];
    int file_count;
    struct rank ranks[MOST_RANKS];
    size_t rank_count;
    int lost_node;

    int step; /* The three say what the ranks are at. */
    int file;
    char path[64];
    bool has_failed;
    uint64_t complete[MOST_STEPS + 1]; /* When each step's checkpoint was. */
} story;

static char byte_of(int step, int file, uint64_t offset)
{
    return (char)(1 + (step * MOST_FILES + file + offset / PIECE * 7) % 255);
}

/* Only a file that is overwritten as it stands has to keep its size. */
static uint64_t size_of(int step, int file)
{
    return story.sizes[file] - (story.way == REWRITE ? 0 : (uint64_t)step % 3 * 1000);
}

static const char *name_of(int step, int file, const char *suffix, char path[sizeof story.path])
{
    snprintf(path, sizeof story.path, "/pfs/f%d.%d%s", file, story.way <= DELETE_EACH ? step : 0, suffix);
    return path;
}

static void check(int error)
{
    story.has_failed |= error != 0;
}

static void connect_rank(void *arg)
{
    struct rank *rank = arg;
    const struct client_identity identity = {.role = ROLE_APPLICATION, .job = 1, .node_size = 1};

    check(client_connect(&story.settings, &identity, 0, &rank->client));
}

static void open_file(void *arg)
{
    struct rank *rank = arg;
    uint16_t servers[MOST_RANKS];
    size_t length;

    for (size_t i = 0; i < story.rank_count; i++)
        servers[i] = (uint16_t)client_server(story.ranks[i].client);
    if (rank->number == 0) {
        check(client_open(rank->client,
                          &(struct open_request){.path = story.path,
                                                 .flags = OPEN_READ | OPEN_WRITE | OPEN_CREATE,
                                                 .permissions = 0600,
                                                 .servers = servers,
                                                 .server_count = story.rank_count},
                          &rank->file));
    } else {
        const void *ticket = client_ticket(story.ranks[0].file, &length);
        check(client_join(rank->client, story.path, ticket, length, &rank->file));
    }
}

static void empty_file(void *arg)
{
    check(client_resize(((struct rank *)arg)->file, 0, false));
}

static void write_share(void *arg)
{
    const struct rank *rank = arg;
    const uint64_t size = size_of(story.step, story.file);
    const uint64_t share = round_up(size / story.rank_count + 1, PIECE);
    const uint64_t start = min_u64(size, rank->number * share);
    const struct piece piece = {.offset = start,
                                .length = min_u64(share, size - start),
                                .memory = must_have(malloc(share)),
                                .count = 1};

    for (uint64_t at = 0; at < piece.length; at += PIECE)
        memset(piece.memory + at, byte_of(story.step, story.file, start + at), PIECE);
    check(client_write(rank->file, &piece, 1));
    free(piece.memory);
}

static void close_file(void *arg)
{
    check(client_close(((struct rank *)arg)->file));
}

static void delete_file(void *arg)
{
    check(client_delete(((struct rank *)arg)->client, story.path));
}

/* As the guard does it. */
static void rename_file(void *arg)
{
    struct client *client = ((struct rank *)arg)->client;
    char to[sizeof story.path];
    const int moved = direct_open(AT_FDCWD, story.path, O_PATH, 0);
    const int replaced = direct_open(AT_FDCWD, name_of(story.step, story.file, "", to), O_PATH, 0);

    struct removal removal;
    const bool is_doomed = replaced >= 0 && client_doom(client, replaced, true, &removal) == 0;

    if (replaced >= 0 && !is_doomed)
        keep_alone(&story.settings, replaced);
    check(direct_rename(AT_FDCWD, story.path, AT_FDCWD, to, 0));
    if (is_doomed)
        check(client_unlinked(client, replaced, &removal));
    check(client_renamed(client, moved, 0));
}

static void on_ranks(size_t first, size_t end, void (*body)(void *rank))
{
    struct thread *threads[MOST_RANKS];

    for (size_t i = first; i < end; i++)
        story.has_failed |= story.ranks[i].process->is_dead;
    if (story.has_failed)
        return;
    for (size_t i = first; i < end; i++)
        threads[i] = thread_start(story.ranks[i].process, body, &story.ranks[i]);
    for (size_t i = first; i < end; i++)
        story.has_failed |= !thread_join(threads[i]);
}

static void delete_predecessor(int file)
{
    name_of(story.step - 1, file, "", story.path);
    if (story.step > 1)
        on_ranks(0, 1, delete_file);
}

static void open_write_and_close(bool writes)
{
    on_ranks(0, 1, open_file);
    on_ranks(1, story.rank_count, open_file);
    if (writes && story.way == TRUNCATE)
        on_ranks(0, 1, empty_file);
    if (writes)
        on_ranks(0, story.rank_count, write_share);
    on_ranks(1, story.rank_count, close_file);
    on_ranks(0, 1, close_file);
}

static void write_checkpoint(void)
{
    for (story.file = 0; story.file < story.file_count; story.file++) {
        if (story.way == DELETE_FIRST)
            delete_predecessor(story.file);
        name_of(story.step, story.file, story.way == RENAME ? ".tmp" : "", story.path);
        if (story.way == TRUNCATE && story.step > 1 && one_in(2))
            open_write_and_close(false);
        open_write_and_close(true);
        if (story.way == RENAME)
            on_ranks(0, 1, rename_file);
        if (story.way == DELETE_EACH)
            delete_predecessor(story.file);
    }
    for (int file = 0; story.way == DELETE && file < story.file_count; file++)
        delete_predecessor(file);
}

static void run_program(void *arg)
{
    (void)arg;
    on_ranks(0, story.rank_count, connect_rank);
    for (story.step = 1; story.step <= MOST_STEPS && !story.has_failed; story.step++) {
        write_checkpoint();
        story.complete[story.step] = story.has_failed ? 0 : network.now;
        trace("step %d is %s", story.step, story.has_failed ? "cut short" : "complete");
        thread_sleep(story.compute);
    }
}

static void take_step(void *run)
{
    struct step_result result;

    recovery_step(&(struct step_terms){.settings = &story.settings}, *(uint64_t *)run, &result);
    free(result.waiting_for);
}

static void run_on(int node, void (*body)(void *arg), void *arg)
{
    struct process *process = process_make(node, "recovery");

    thread_join(thread_start(process, body, arg));
    process_exit(process);
}

static void reach(const struct settings *settings, const struct errand *errand)
{
    uint64_t run = errand->run;

    (void)settings;
    for (int node = 0; node < story.servers; node++) {
        if (node != story.lost_node)
            run_on(node, take_step, &run);
    }
}

static void recover(void *arg)
{
    char lost[16];
    char *words = NULL;
    FILE *out = must_have(open_memstream(&words, &(size_t){0}));

    (void)arg;
    snprintf(lost, sizeof lost, "n%d", story.lost_node);
    recover_runs(&(struct recovery_terms){&story.settings, out, lost, reach, NULL, false, NULL}, true);
    fclose(out);
    trace("recovery says: %s", words);
}

static bool holds(struct inode *inode, int step, int file)
{
    uint64_t at = 0;

    if (!inode || inode->mark_length > 0 || inode->size != size_of(step, file))
        return false;
    while (at < inode->size && inode_durable_bytes(inode)[at] == byte_of(step, file, at))
        at++;
    return at == inode->size;
}

/* Under the files' own names, or as PATH.previous wherever there is one. */
static bool has_checkpoint(int step)
{
    char path[sizeof story.path];
    bool is_own = true;
    bool is_kept = true;

    for (int file = 0; file < story.file_count; file++) {
        struct inode *own = place_find(-1, name_of(step, file, "", path)).inode;
        struct inode *kept = place_find(-1, name_of(step, file, ".previous", path)).inode;

        is_own &= holds(own, step, file);
        is_kept &= holds(kept ? kept : own, step, file);
    }
    return is_own || is_kept;
}

static void judge(uint64_t lost_at, uint64_t flush)
{
    uint64_t longest = story.compute;
    int found = story.step;

    for (int step = 2; step <= MOST_STEPS && story.complete[step]; step++)
        longest = max_u64(longest, story.complete[step] - story.complete[step - 1]);
    while (found > 0 && !has_checkpoint(found))
        found--;
    /* Before the first has landed, its own age counts. */
    const uint64_t since = story.complete[found > 0 ? found : 1];
    const uint64_t bound = 2 * (flush + SLACK) + longest;
    if (since > 0 && since + bound < lost_at)
        fail("way %d: step %d is the newest on disk, and %ju ms old where %ju are promised", story.way, found,
             (uintmax_t)((lost_at - since) / MILLISECONDS), (uintmax_t)(bound / MILLISECONDS));
    if (found > 0)
        tally(CHECKPOINTS_FOUND);
}

/* Returns how long one flush takes. */
static uint64_t choose(void)
{
    uint64_t bytes = 0;

    story.way = (enum way)pick(WAYS);
    story.compute = (500 + pick(3000)) * MILLISECONDS;
    story.file_count = 1 + (int)pick(MOST_FILES);
    for (int file = 0; file < story.file_count; file++)
        bytes += story.sizes[file] = one_in(40) ? 4 * MIB + pick(MIB) : 32 * KIB + pick(256 * KIB);
    const uint64_t flush = story.compute * (20 + pick(400)) / 100;
    story.settings = (struct settings){.instance = "simulated",
                                       .run_dir = "/shm",
                                       .state_dir = "/home/state",
                                       .pfs_dir = "/scratch",
                                       .dram_size = 32 * CHUNK_BYTES,
                                       .index_memory = one_in(4) ? pick(600) : 160 * MIB,
                                       .flush_rate = bytes * SECONDS / flush,
                                       .max_lag = INFINITY,
                                       .keep_previous = true};
    story.rank_count = 1 + pick(MOST_RANKS);
    story.lost_node = (int)pick((uint64_t)story.servers);
    trace("way %d, %d files, %ju ms of computing, %ju for a flush", story.way, story.file_count,
          (uintmax_t)(story.compute / MILLISECONDS), (uintmax_t)(flush / MILLISECONDS));
    return flush;
}

static void direct(void *arg)
{
    const uint64_t flush = choose();

    (void)arg;
    servers_start(&story.settings,
                  &(struct server_terms){.stay = true, .numa_mask = 1, .descriptor_limit = 1000},
                  story.servers, 1);
    for (size_t i = 0; i < story.rank_count; i++)
        story.ranks[i] =
            (struct rank){.number = i, .process = process_make((int)pick((uint64_t)story.servers), "rank")};
    struct thread *program = thread_start(this_process(), run_program, NULL);
    thread_sleep(pick(5 * (flush + story.compute)));
    if (story.has_failed)
        fail("the program has failed with no fault");
    const uint64_t lost_at = network.now;
    trace("n%d is lost", story.lost_node);
    node_kill(story.lost_node);
    disks_lose_node(story.lost_node);
    story.has_failed = true;
    while (!servers_have_ended())
        thread_sleep(SECONDS);
    thread_join(program);
    run_on(story.servers, recover, NULL);
    judge(lost_at, flush);
}

uint64_t checkpoints_run(uint64_t seed, int servers, bool traces)
{
    story.servers = servers;
    world_start(seed, servers, traces);
    world_run(direct, NULL);
    return world_digest();
}
