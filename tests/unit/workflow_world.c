#include "tests/unit/workflow_world.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

struct letter {
    struct letter *next;
    size_t length;
    char bytes[];
};

const char *const world_paths[WORLD_FILES] = {"/run/a.h5", "/run/b.h5", "/run/c.h5", "/run/d.h5"};

/* No two servers agree on the time. */
static double node_now(void *arg)
{
    const struct node *node = arg;
    return node->world->now + 1024.0 * node->rank;
}

static void node_send(void *arg, int to, const void *bytes, size_t length)
{
    struct node *node = arg;
    struct letter *letter = malloc(sizeof *letter + length);
    assert_non_null(letter);
    letter->length = length;
    memcpy(letter->bytes, bytes, length);
    LL_APPEND(node->world->letters[node->rank][to], letter);
    node->world->letters_sent++;
}

static void node_answer(void *arg, void *request, const struct workflow_answer *answer)
{
    (void)arg;
    struct open *open = request;
    assert_true(open->asked);
    open->asked = false;
    open->answer = *answer;
    open->claim = answer->claim;
    snprintf(open->text, sizeof open->text, "%s", answer->text);
    if (answer->status < 0)
        open->stage = FAILED;
    else if (answer->verdict != VERDICT_WAIT)
        open->stage = HOLDING;
}

static void node_mirror(void *arg, char *text, size_t length)
{
    struct node *node = arg;
    assert_int_equal(node->rank, 0);
    assert_int_equal(strlen(text), length);
    free(node->world->state_file);
    node->world->state_file = text;
}

struct world *world_create(uint64_t seed)
{
    struct world *world = calloc(1, sizeof *world);
    assert_non_null(world);
    world->seed = seed;
    for (int rank = 0; rank < WORLD_SERVERS; rank++) {
        struct node *node = &world->nodes[rank];
        struct workflow_host host = {rank,      WORLD_SERVERS, node,       node_now,
                                     node_send, node_answer,   node_mirror};
        *node = (struct node){.world = world, .rank = rank, .workflow = workflow_create(&host)};
        assert_non_null(node->workflow);
    }
    return world;
}

void world_destroy(struct world *world)
{
    while (world_step(world))
        continue;
    for (int rank = 0; rank < WORLD_SERVERS; rank++)
        workflow_destroy(world->nodes[rank].workflow);
    free(world->state_file);
    free(world);
}

unsigned world_random(struct world *world, unsigned bound)
{
    world->seed = world->seed * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(world->seed >> 33) % bound;
}

struct workflow *open_workflow(const struct open *open)
{
    return open->world->nodes[open->server].workflow;
}

static bool deliver(struct world *world, int from, int to)
{
    struct letter *letter = world->letters[from][to];
    if (!letter)
        return false;
    world->letters[from][to] = letter->next;
    assert_int_equal(workflow_receive(world->nodes[to].workflow, from, letter->bytes, letter->length), 0);
    free(letter);
    return true;
}

static bool look_again(struct open *open)
{
    if (open->stage != WAITING || open->asked)
        return false;
    open->asked = true;
    bool exists = open->world->exists[open->file];
    assert_int_equal(workflow_wait(open_workflow(open), open, open, open->claim, exists), 0);
    return true;
}

bool world_step(struct world *world)
{
    enum { LINKS = WORLD_SERVERS * WORLD_SERVERS, CHOICES = LINKS + WORLD_OPENS };
    int first = (int)world_random(world, CHOICES);
    for (int i = 0; i < CHOICES; i++) {
        int choice = (first + i) % CHOICES;
        if (choice < LINKS ? deliver(world, choice / WORLD_SERVERS, choice % WORLD_SERVERS)
                           : look_again(&world->opens[choice - LINKS]))
            return true;
    }
    return false;
}

/* Returns when the next tick is due. */
static double drain(struct world *world)
{
    double next;
    bool busy;
    do {
        next = INFINITY;
        for (int rank = 0; rank < WORLD_SERVERS; rank++) {
            struct node *node = &world->nodes[rank];
            node->due = workflow_tick(node->workflow) - node_now(node) + world->now;
            next = fmin(next, node->due);
        }
        for (busy = false; world_step(world);)
            busy = true;
    } while (busy);
    return next;
}

void world_run(struct world *world, double seconds)
{
    double end = world->now + seconds;
    for (double next; (next = drain(world) + 1e-6) <= end;)
        world->now = next;
    world->now = end;
}

struct open *world_prepare(struct world *world, uint64_t job, int file, enum claim_mode mode)
{
    struct open *open = world->opens;
    while (open->stage != IDLE)
        assert_true(++open < world->opens + WORLD_OPENS);
    *open = (struct open){
        .world = world,
        .server = (int)(job % WORLD_SERVERS),
        .file = file,
        .terms = {.program = {.job = job, .pid = (int32_t)job, .whole = true, .host = "n1"},
                  .timeout = 3600,
                  .readers = world->readers,
                  .mode = mode,
                  .awaits = true},
    };
    snprintf(open->terms.program.name, sizeof open->terms.program.name, "job%d", (int)job);
    return open;
}

void open_begin(struct open *open)
{
    const char *path = world_paths[open->file];
    open->terms.exists = open->world->exists[open->file];
    open->stage = WAITING;
    open->asked = true;
    assert_int_equal(workflow_claim(open_workflow(open), open, open, path, path, &open->terms), 0);
}

void open_end(struct open *open, enum outcome outcome)
{
    assert_int_equal(open->stage, HOLDING);
    if (outcome == OUTCOME_WROTE || outcome == OUTCOME_REMOVED)
        open->world->exists[open->file] = outcome == OUTCOME_WROTE;
    assert_int_equal(workflow_release(open_workflow(open), open, open->claim, outcome), 0);
    open->stage = IDLE;
}

void open_kill(struct open *open)
{
    workflow_forget(open_workflow(open), open, false);
    assert_false(open->asked);
    open->stage = IDLE;
}
