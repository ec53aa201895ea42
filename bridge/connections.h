/* The bridge's connections, each with a thread of its own. Whatever goes wrong on one ends that one alone. */
#pragma once

#include "common/bridge_list.h"

#define MOST_CONNECTIONS 1024 /* It counts those that have proved the secret. */
#define MOST_STRANGERS 64     /* It counts those that have not proved it yet. */
#define STRANGER_SECONDS 5

/* Accepts and serves connections for ever. */
_Noreturn void connections_serve(int listener, const struct settings *settings,
                                 const unsigned char secret[SECRET_BYTES]);

/* Waits, for a second at most, until all requests have had their replies. */
void connections_await_replies(void);
