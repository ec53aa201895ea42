/* The state of a file that was opened as a draft. Private to draft.c and draft_leave.c. */
#pragma once

#include "client/state.h"

/* The path follows the struct in the same allocation. */
struct open_draft {
    struct client_file file;
    struct draft_status opened;
    struct granted_head *head; /* NULL unless this process has created it, on a node with a server. */
    pthread_mutex_t leaving;
    struct client_file *_Atomic real;
    char *hidden;       /* The real file's name, if the draft had been deleted. */
    bool may_be_shared; /* Other processes may have had it open when it was made real. */
    _Atomic uint64_t writes;
    _Atomic int64_t pointer;
    struct ticket ticket;
};
