/* What follows from a change to a file: its flush, or its end. Hosts flush/queue.h. */
#pragma once

#include "server/home/private.h"

struct flush_queue *home_queue_create(struct server *server);

/* The rest need the file's mutex. */

/* Starts whatever is due after a change. The file may be FILE_GONE afterwards. */
void home_review(struct home_file *file);

/* Takes a file out of the cache, whatever it holds. Nobody has it open, and no flush is under way. */
void home_drop(struct home_file *file);

/* Asks the members whether the strays of a file that has some have gone. */
void home_recount(struct home_file *file);

/* Tells the workflow service whether the disk is behind, if the file is under one of its locks. */
void home_tell_workflow(const struct home_file *file, enum notice notice);
