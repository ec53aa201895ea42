/* How files that no home knows, such as drafts, take part in the rounds of their file system. round_guest.h
 * has the struct that stands for them. */
#pragma once

#include "server/home/round_guest.h"
#include "server/runtime/request.h"

void guest_join(struct server *server, uint64_t system, struct round_guest *guest);

void guest_settle(const struct round_guest *guest, bool has_arrived);

/* The first notes that a file has been opened for writing. The second notes that its last writer has closed
 * it, or was killed. */
void guest_note_open(const struct round_guest *guest);
void guest_note_close(const struct round_guest *guest, bool was_killed);

/* Comes before a version that was closed at that time is retired. Waits, and a cut may be taken meanwhile. */
void guest_begin_retiring(const struct round_guest *guest, double closed_at);

/* A version is gone, or has arrived without a round. */
void guest_note_change(const struct round_guest *guest, enum stir stir);

/* The real file with that key is part of a checkpoint. */
void guest_note_version(const struct round_guest *guest, const struct file_key *key);

/* A file that was closed at that time is on disk. */
void guest_note_arrival(const struct round_guest *guest, double closed_at);
