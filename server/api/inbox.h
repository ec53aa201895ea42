/* A process's inbox: memory that it has in common with its server, into which MPI receives large remote
 * reads. That spares them the two copies of the socket. It has a tray for each read in flight. */
#pragma once

#include "server/runtime/request.h"

/* As `relay_fetch`, for a fetch that names a tray of the inbox. */
int inbox_fetch(struct request *request, const struct fetch_message *message);
void inbox_free(struct session *session);

HANDLER(inbox);
