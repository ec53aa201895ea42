/* Claims on the workflow locks of a file, which keep other programs out. See docs/workflow.md. All of these
 * calls may wait for a long time. */
#pragma once

#include "client/client.h"
#include "workflow/terms.h"

/* The two claims of one open: on the file's name, and on its inode. Starts out zeroed. */
struct file_claims {
    uint64_t ids[2];
    bool existed;
};

struct claim_request {
    enum claim_mode mode;
    bool whole;    /* All the job's ranks open it together. */
    bool as_it_is; /* A reader does not wait for the file to exist. */
    bool closes_at_exit;
};

/* Waits until the claims are granted, and opens the file as `client_open` does. */
int client_claim_and_open(struct client *client, const struct open_request *request,
                          struct claim_request terms, struct client_file **file, struct file_claims *claims);

/* What an open has come to. Libraries probe files: HDF5 opens one to write and does not, and netCDF reads its
 * signature. */
enum outcome outcome_of_open(const struct file_claims *claims, bool is_writer, bool wrote,
                             uint64_t bytes_read);

/* To be called after the close. Does nothing if no claim is held. */
void client_release_claims(struct client *client, struct file_claims *claims, enum outcome outcome);

/* For a POSIX call that replaces, removes or empties what `path` names. The first waits for the file's
 * readers if it must; the second is called after the change, and passes the news on. `path` is not followed.
 */
int client_before_change(struct client *client, const struct settings *settings, const char *path,
                         enum outcome change, struct file_claims *claims);
void client_after_change(struct client *client, const char *path, enum outcome change,
                         struct file_claims *claims);

/* The other ranks of an open sleep at a gate while their leader waits. */
int client_gate_shut(struct client *client, uint64_t *gate);
int client_gate_wait(struct client *client, uint64_t gate);
void client_gate_open(struct client *client, uint64_t gate);
