/* A home's part in the rounds of each file system (server/rounds/cutter.h): which of its files a round is
 * owed, and which have to wait for that round. None of these needs a file's mutex, and only the handlers
 * wait. */
#pragma once

#include "server/home/private.h"

struct home_rounds *rounds_of(struct server *server, uint64_t system);

/* Notes what a program has done, and tells the cutter. */
void rounds_stir(struct home_rounds *rounds, enum stir stir);

/* The same for a change that calls for a new cut. */
void rounds_note_change(struct home_rounds *rounds, enum stir stir);

/* The first notes that the file's last writer has closed a new version of it. The second notes that this
 * version is gone. */
void rounds_add_version(struct home_file *file);
void rounds_remove_version(struct home_file *file);

/* The running round no longer waits for the file, if it did. */
void rounds_settle(struct home_file *file, bool has_arrived);
void rounds_count_settled(struct home_rounds *rounds);

/* Whether the file's present version goes to a spare, and its round lands, before it goes in place. */
bool rounds_wants_spare(const struct home_file *file);

/* A spare is written, and waits for a cut. If none comes, its file goes in place all the same. */
void rounds_await_cut(struct home_rounds *rounds);

/* Defers the file's flush, or lets it go on, as the rounds require. Returns whether it is deferred. */
bool rounds_pace(struct home_file *file);

/* A user who deletes files to make room for a flush must get that room, so nothing stays kept. */
void rounds_note_full_disk(struct home_rounds *rounds);

HANDLER(survey);
HANDLER(round);
HANDLER(out_of_space);
