/* Turns what a client saw of a file into the key by which all servers know it, without asking the disk.
 *
 * A process in a container may name a file system differently than the server does, or be denied the call
 * that gives a file's birth. So the server examines the first file of each file system itself, and any file
 * whose client found its birth in another way. */
#pragma once

#include "server/runtime/request.h"

/* Corrects `facts`, and sets the request's lane. -ERR_NEEDS_DESCRIPTOR if the request has none, and either it
 * must examine the file or the caller `needs_descriptor`. May wait. */
int identify_file(struct request *request, struct file_facts *facts, bool needs_descriptor);
