/* Whether this process captures files, and its one client, from its first captured file to its end. */
#pragma once

#include "client/client.h"

/* Whether the program began with UNIVISTOR_POSIX, or with deferred folders; and that variable's value then.
 */
extern bool process_captures;
extern setting_TEXT captured_patterns;

/* Connects if need be. The client is never freed. In a signal handler it may be interrupted: see
 * client/client.h. */
int process_client(struct client **client);

/* The process is about to end, or to become another program, without running its exit handlers. */
void process_before_exit(int status);
void process_before_exec(void);
