/* A process's normal end, and its wait for the files that it has written. */
#pragma once

#include "server/runtime/request.h"

/* The session has led an open of that file for writing, and will wait for it when it ends. */
void departure_note_file(struct session *session, uint64_t file);

HANDLER(depart);
