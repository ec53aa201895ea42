/* Deferred folders: see protocol/deferred.h. A draft is open as any other `client_file` is, and becomes an
 * ordinary one when it has to. */
#pragma once

#include "client/client.h"
#include "protocol/deferred.h"

#include <limits.h>

/* The paths are absolute, without dots or repeated slashes. `other` is for NAME_RENAME. For NAME_LIST,
 * `names` gets a list that the caller frees; else it is NULL. An error is the cache's own: the call's is in
 * the reply. */
struct name_request {
    struct name_terms terms;
    const char *path;
    const char *other;
    char **names;
    size_t *names_length;
};

int client_name_call(struct client *client, const struct name_request *request, struct name_reply *reply);

/* The real call has been made. `is_gone` says that it has taken the name away. Takes a pin of 0. */
void client_unpin(struct client *client, uint64_t pin, bool is_gone);

/* Gives the path that a folder has now. -ENOENT if the cache has forgotten it. */
int client_folder_path(struct client *client, uint64_t folder, char path[PATH_MAX]);

/* The inode that a draft has got; 0 if it has none yet, or if that was too long ago. */
uint64_t client_draft_inode(struct client *client, uint64_t draft);

/* Takes over the handle with which a NAME_OPEN was answered. */
int client_adopt_draft(struct client *client, const struct name_request *request,
                       const struct name_reply *reply, struct client_file **file);

/* Whether it is a draft, as far as this process knows. While it is, `client_descriptor` gives -1. */
bool client_is_draft(const struct client_file *file);

/* Makes a draft real, and does nothing to any other file. */
int client_make_real(struct client_file *file);

/* For DRAFT_LOOK, DRAFT_SET_MODE and DRAFT_SET_TIMES. -ERR_MADE_REAL if it is no draft, or no longer. */
int client_draft_call(struct client_file *file, struct draft_terms terms, struct draft_status *status);
