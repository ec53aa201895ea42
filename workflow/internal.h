/* What the parts of the service share: its state, and the messages between servers. */
#pragma once

#include "workflow/workflow.h"

#include <limits.h>
#include <stdio.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#define LEDGER_SERVER 0
#define TEXT_MAX PATH_MAX

/* The id of a claim or a gate has its origin above a serial number. */
#define SERIAL_BITS 48

enum note_type {
    NOTE_CLAIM, /* Origin to home. */
    NOTE_LOOK,
    NOTE_RELEASE,
    NOTE_NOTICE,
    NOTE_VERDICT, /* Home to origin. */
    NOTE_RECORD,  /* Home to ledger. */
    NOTE_ERASE,
    NOTE_REFUSE, /* Ledger to home. */
    NOTE_PASS,
    NOTE_GATE_WAIT, /* Between origins. */
    NOTE_GATE_OPEN,
    NOTE_TYPE_COUNT
};

/* On the wire `key`, `text` and `body` follow the head. */
struct note {
    struct note_head {
        uint32_t type;
        int32_t value; /* By type: whether the file exists, an outcome, a notice, a verdict or -errno. */
        uint64_t id;
        uint64_t version;
        struct claim_terms terms;
    } head;
    const char *key;
    const char *text;
    const void *body; /* Not aligned. */
    size_t body_length;
};

/* The body of NOTE_RECORD; the claims follow. Their `since` counts from the moment of sending. */
struct lock_record {
    struct lock_facts facts;
    uint64_t claim_count;
};

struct home {
    struct home_entry *entries; /* By key, the oldest first. */
    struct home_entry *changed; /* The entries that have changed since the ledger last heard. */
    double publish_at;
    size_t trim_above;
};

#define FAILURES_KEPT 4

struct ledger {
    struct ledger_entry *entries;
    double judge_at;
    double mirror_at;
    struct failure {
        uint64_t job;
        char *text;
    } failures[FAILURES_KEPT]; /* The last waits that timed out, the newest first. */
};

struct workflow {
    struct workflow_host host;
    uint64_t serial;
    struct local_claim *local_claims; /* The claims that began here, by id. */
    struct local_claim *polling;      /* Those with a request that may have to be answered without news. */
    struct gate *gates;
    struct home home;
    struct ledger ledger;
};

/* workflow.c */
double workflow_now(const struct workflow *workflow);
uint64_t workflow_new_id(struct workflow *workflow);
int id_origin(uint64_t id);
int key_home(const struct workflow *workflow, const char *key);

/* NULL strings go as empty ones. Only a note with a body can fail. */
int note_send(struct workflow *workflow, int to, const struct note *note);

/* A stream that fills TEXT_MAX bytes and drops the rest. NULL without memory; the text is then empty. */
FILE *text_open(char *text);

typedef int note_handler(struct workflow *workflow, int from, const struct note *note);

/* origin.c */
note_handler origin_on_verdict;
double origin_tick(struct workflow *workflow, double now);
void origin_forget(struct workflow *workflow, void *owner, bool is_normal);
void origin_destroy(struct workflow *workflow);

/* gate.c */
note_handler gate_on_wait, gate_on_open;
void gates_forget(struct workflow *workflow, void *owner);
void gates_destroy(struct workflow *workflow);

/* home.c */
note_handler home_on_claim, home_on_look, home_on_release, home_on_notice, home_on_refuse, home_on_pass;
double home_tick(struct workflow *workflow, double now);
void home_destroy(struct workflow *workflow);

/* ledger.c */
note_handler ledger_on_record, ledger_on_erase;
double ledger_tick(struct workflow *workflow, double now);
void ledger_destroy(struct workflow *workflow);
