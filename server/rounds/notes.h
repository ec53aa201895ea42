/* Changes the notes of common/kept.h in the state folder, one at a time and in the order in which they were
 * asked for. Nothing but `notes_finish` waits long for a state folder that hangs. */
#pragma once

#include "common/kept.h"
#include "server/runtime/server.h"

void notes_start(struct server *server);
struct kept_place notes_place(const struct server *server);

/* These do not wait. `hidden` may be NULL. */
void notes_write(struct server *server, uint64_t id, const char *path, const char *hidden,
                 const struct kept_terms *terms);
void notes_remove(struct server *server, uint64_t id);
void notes_write_landed(struct server *server, uint64_t system, uint64_t round);

/* Waits for the changes so far, but not once a single one has taken `patience` seconds. */
void notes_await(struct server *server, double patience);
void notes_finish(struct server *server);
