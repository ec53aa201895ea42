/* One server's part of the workflow service, whose locks make programs that use one file wait for each other.
 * It knows nothing of sockets or MPI. One thread owns it. See docs/workflow.md.
 *
 * A claim is a program's request for a lock, and then its hold on it. Up to three servers take part in one.
 * The program's own server, the origin, answers the program and notices its death. The server that the key
 * hashes to, the home, has the lock and decides. Server 0 keeps the ledger: a copy of all locks, a moment
 * old, from which come timeouts, deadlocks and the state file.
 *
 * An `owner` stands for a client, and a `request` for one of its calls that wants an answer. */
#pragma once

#include "workflow/lock.h"

struct workflow;

struct workflow_answer {
    int status; /* 0 or -errno. After an error the claim is gone. */
    enum verdict verdict;
    uint64_t claim;
    const char *text; /* What the program waits for, or the explanation of the error. */
};

/* None of these may call back into the service. */
struct workflow_host {
    int self;
    int servers;
    void *arg;

    /* Seconds on a clock that never goes back. Servers need not agree on it. */
    double (*now)(void *arg);

    /* Copies the bytes and later hands them to `workflow_receive` at server `to`, which may be this one, in
     * order between each pair of servers. */
    void (*send)(void *arg, int to, const void *bytes, size_t length);

    /* Once for each request, unless the call that took it failed. */
    void (*answer)(void *arg, void *request, const struct workflow_answer *answer);

    /* The new content of the state file, for the host to free. Only at server 0, and only after a claim. */
    void (*mirror)(void *arg, char *text, size_t length);
};

struct workflow *workflow_create(const struct workflow_host *host);

/* Requests that still wait get no answer. Takes NULL. */
void workflow_destroy(struct workflow *workflow);

/* -EPROTO for a malformed message. */
int workflow_receive(struct workflow *workflow, int from, const void *bytes, size_t length);

/* Does what is due, and returns the time when more will be, or INFINITY. Any other call may bring that
 * time forward. */
double workflow_tick(struct workflow *workflow);

/* Asks for a lock. `path` is for messages. After VERDICT_WAIT the claim keeps its place, and the program
 * calls `workflow_wait`. */
int workflow_claim(struct workflow *workflow, void *owner, void *request, const char *key, const char *path,
                   const struct claim_terms *terms);

/* Answers as soon as there is news, and within a second even if there is none: only the program can see
 * whether its file exists, and says so anew with each call. */
int workflow_wait(struct workflow *workflow, void *owner, void *request, uint64_t claim, bool exists);

/* -ENOENT if `owner` has no such claim. */
int workflow_release(struct workflow *workflow, void *owner, uint64_t claim, enum outcome outcome);

/* `program` is needed for NOTICE_REPLACED and NOTICE_REMOVED. The others only concern a lock that exists. */
void workflow_notice(struct workflow *workflow, const char *path, enum notice notice,
                     const struct program *program);

/* A gate lets the other ranks of an open sleep while their leader waits. Its id, never 0, is good at any
 * server. A wait is answered once the gate is open. */
int workflow_gate_shut(struct workflow *workflow, void *owner, uint64_t *gate);
int workflow_gate_wait(struct workflow *workflow, void *owner, void *request, uint64_t gate);
void workflow_gate_open(struct workflow *workflow, void *owner, uint64_t gate);

/* The client is gone. Its locks are freed, its gates open, and its requests are answered with -ECANCELED.
 * `is_normal` matters to claims with `closes_at_exit`. */
void workflow_forget(struct workflow *workflow, void *owner, bool is_normal);

/* Calls `visit` for each lock of this home that a user wants to see. */
void workflow_each_lock(const struct workflow *workflow, void (*visit)(void *arg, const struct lock *lock),
                        void *arg);
