/* What a server knows of the files of which its node's view may be stale. server/member/stale.h says how it
 * learns. */
#pragma once

#include "common/fatal.h"
#include "common/file_key.h"
#include "server/runtime/server.h"

#define LOST_NAMES 4

struct view {
    struct file_key key;
    uint64_t file;
    double until;       /* When the node has forgotten by itself. */
    double bytes_until; /* Before this, no renewal helps. */
    uint64_t changes;
    uint64_t renewed; /* The last renewal has covered this many of the changes. */
    uint64_t lost_names[LOST_NAMES];
    unsigned lost_count;
    UT_hash_handle hh;
};

void views_start(struct server *server);

/* Both pointers are good until the task next waits. `view_find` may return NULL. `view_add` keeps the view
 * for `seconds`. */
struct view *view_find(const struct server *server, const struct file_key *key);
struct view *view_add(struct server *server, const struct file_key *key, double seconds);

/* A process is about to wait that long for its view, or with 0 to look again shortly. */
void view_note_wait(struct server *server, double seconds);

bool view_is_stale(const struct server *server, const struct file_key *key);

/* Whether this node may still find the file under that name, though it is no longer there. */
bool name_is_stale(const struct server *server, const struct file_key *key, uint64_t name);

/* Another node has renamed a folder from or to that path. */
void view_note_folder(struct server *server, const char *path);

/* For how long a FUSE client may still reach a file at `path` through such a folder. */
double view_folder_wait(const struct server *server, const char *path);
