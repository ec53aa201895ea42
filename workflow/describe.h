/* Locks in words, for messages and for the state file. */
#pragma once

#include "workflow/lock.h"

#include <stdio.h>

/* "vpic-io (pid 4242 on n1)" */
void describe_program(FILE *out, const struct program *program);

/* "to read /scratch/a.h5, which vpic-io (pid 4242 on n1) is writing" */
void describe_wait(FILE *out, const struct lock *lock, const struct claim *waiter);

/* Why a reader cannot have an abandoned file. */
void describe_abandoned(FILE *out, const struct lock *lock);

/* The first line of the state file, and the line of one lock. */
void describe_columns(FILE *out);
void describe_lock(FILE *out, const struct lock *lock);

/* One word each, for `univistor status`. */
const char *claim_mode_name(const struct claim *claim);
const char *obstacle_name(enum obstacle obstacle);

/* Whether a user wants to see this lock: not that of an inode that nobody waits for, nor of a lost name. */
bool lock_is_shown(const struct lock *lock);
