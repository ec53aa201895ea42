/* The workflow service on several servers in one process, with a network that delays at random, a clock of
 * its own, and programs that behave as the client library does. */
#pragma once

#include "workflow/workflow.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define WORLD_SERVERS 3
#define WORLD_OPENS 16
#define WORLD_FILES 4

enum stage { IDLE, WAITING, HOLDING, FAILED };

/* One open of a file by a program. */
struct open {
    struct world *world;
    struct claim_terms terms;
    int server;
    int file;
    enum stage stage;
    bool asked; /* Its request has no answer yet. */
    uint64_t claim;
    struct workflow_answer answer;
    char text[4096];
};

struct world {
    struct node {
        struct world *world;
        int rank;
        struct workflow *workflow;
        double due;
    } nodes[WORLD_SERVERS];
    struct letter *letters[WORLD_SERVERS][WORLD_SERVERS];
    size_t letters_sent;
    struct open opens[WORLD_OPENS];
    bool exists[WORLD_FILES];
    uint32_t readers;
    double now;
    uint64_t seed;
    char *state_file;
};

extern const char *const world_paths[WORLD_FILES];

struct world *world_create(uint64_t seed);
void world_destroy(struct world *world);
unsigned world_random(struct world *world, unsigned bound);

/* Delivers one message or lets one waiter look again. Returns false if there was nothing to do. */
bool world_step(struct world *world);

/* Lets that much time pass, with all messages delivered. */
void world_run(struct world *world, double seconds);

/* An open by program `job`, not yet begun: its terms may be changed. */
struct open *world_prepare(struct world *world, uint64_t job, int file, enum claim_mode mode);
void open_begin(struct open *open);
void open_end(struct open *open, enum outcome outcome);
void open_kill(struct open *open);
struct workflow *open_workflow(const struct open *open);
