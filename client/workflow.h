/* Taking turns on a file with other programs. See docs/workflow.md. All of these may wait for a long time. */
#pragma once

#include "client/client.h"
#include "workflow/terms.h"

/* The locks of one open: of the name, and of the file under any name. Starts out zeroed. */
struct file_turn {
    uint64_t claims[2];
    bool existed;
};

struct turn_terms {
    enum claim_mode mode;
    bool whole;    /* All the job's ranks open it together. */
    bool as_it_is; /* A reader does not wait for the file to exist. */
};

/* `client_open`, once it is this program's turn. */
int client_open_in_turn(struct client *client, const struct open_request *request, struct turn_terms terms,
                        struct client_file **file, struct file_turn *turn);

/* To be called after the close. Does nothing for a turn that holds no lock. */
void client_end_turn(struct client *client, struct file_turn *turn, enum outcome outcome);

/* For a POSIX call that replaces, removes or empties what `path` names. The first waits for the file's
 * readers if it must; the second is called after the change, and passes the news on. `path` is not followed.
 */
int client_before_change(struct client *client, const struct settings *settings, const char *path,
                         enum outcome change, struct file_turn *turn);
void client_after_change(struct client *client, const char *path, enum outcome change,
                         struct file_turn *turn);

/* The other ranks of an open sleep at a gate while their leader waits. */
int client_gate_shut(struct client *client, uint64_t *gate);
int client_gate_wait(struct client *client, uint64_t gate);
void client_gate_open(struct client *client, uint64_t gate);
