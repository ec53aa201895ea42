/* Passes fetches on to the server that has the bytes. Every rank of an HDF5 program reads the same small
 * pieces of metadata, so while nobody writes to a file, a node asks for each such piece once. */
#pragma once

#include "server/runtime/request.h"

/* Answers a fetch that has been checked, and whose bytes another server has. Waits. */
int relay_fetch(struct request *request, const struct fetch_message *message);
