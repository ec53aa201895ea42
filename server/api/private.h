/* What the files of server/api/ share. */
#pragma once

#include "common/fatal.h"
#include "server/runtime/request.h"
#include "server/runtime/task.h"

/* A connected process. It ends when its last connection does. */
struct session {
    struct server *server;
    uint64_t id;
    struct hello_message identity;
    int pid;
    int ring; /* -1 until it maps the cache. */
    unsigned connections;
    unsigned users; /* It is not freed while these tasks still use it. */
    struct waiters unused;
    struct handle *handles;
    uint64_t opens;    /* How many opens it has led. */
    uint64_t *awaited; /* The files that it waits for at its end. */
    size_t awaited_count;
    uint64_t turn; /* The name whose turn it has, or 0. */
    bool has_departed;
    unsigned closes;     /* As in the message `depart`. */
    struct inbox *inbox; /* NULL until it asks for one. */
    UT_hash_handle hh;
};

/* Whether a file of that kind counts as closed if the session ends now. */
static inline bool session_closes(const struct session *session, enum file_kind kind)
{
    return session->closes >> kind & 1;
}

static inline void session_use(struct session *session)
{
    session->users++;
}

static inline void session_unuse(struct session *session)
{
    if (--session->users == 0)
        task_wake_all(&session->unused);
}
