/* What the commands do about deferred folders. The command itself is not preloaded, and so sees only the
 * disk. */
#pragma once

#include "client/deferred.h"

/* The value of DEFERRED_VARIABLE for these settings, which the caller frees. Empty if there are no such
 * folders. */
char *deferred_spellings(const struct settings *settings);

/* Has the servers make ready for that verb, if the path may concern a deferred folder. -ENOENT if the cache
 * knows that there is no such name. `reply` may be NULL unless the verb gives a pin. */
int deferred_prepare(struct client *client, const char *path, enum name_verb verb, struct name_reply *reply);

/* Makes all real that these paths name or hold, and says what fails. Returns an exit status. */
int deferred_make_real(struct client *client, char *const *paths);
