/* The metadata service's host, and the calls through which the servers of a file agree on its extents. */
#pragma once

#include "metadata/extent_map.h"
#include "server/member/member.h"
#include "server/runtime/request.h"

/* `index` is the folder for LevelDB, or NULL. */
void extents_start(struct server *server, const char *index);

/* Counts the extents of all members and shards on this server. */
uint64_t extents_count(const struct server *server);

/* Waits until every later lookup, anywhere, sees this node's writes so far. `conflict` is as in metadata.h.
 */
int extents_commit(struct member *member, uint64_t *conflict);

/* As `metadata_found`. The answer has this node's writes through the tick `fence`. */
typedef void (*extents_found)(void *arg, struct range window, uint64_t fence, const struct extent *extents,
                              size_t count);

/* Waits, and unless it fails has called `found` by then. The addresses are good for this node's readers,
 * which notice when a chunk is reused; the server must not use them. */
int extents_look_up(struct member *member, struct range range, size_t limit, extents_found found, void *arg);

/* Whether the member has few enough extents to send them all with the reply to an open. */
bool extents_are_few(const struct member *member, size_t most);

HANDLER(metadata);
