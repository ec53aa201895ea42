/* Which servers are a file's members. Each call needs the file's mutex, and waits. */
#pragma once

#include "server/home/private.h"

/* Adds those that are not members yet, and `origin`. `home_attach` has to follow. */
void home_add_members(struct home_file *file, const uint16_t *servers, size_t count, uint16_t origin);

/* Tells all members what the file is like, for an open. */
int home_attach(struct home_file *file, bool writing);

/* Makes the members' storage servers members too, and has them open the file, so that they can flush it. One
 * that cannot reach it takes no part. Gives up the mutex meanwhile, and so is only for a flush that is
 * running. */
void home_enlist_storage(struct home_file *file);
