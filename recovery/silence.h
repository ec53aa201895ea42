/* Which hosts a recovery may give up without being told to. What they hold is lost by that, so it must be
 * likelier that they are gone than that this node is cut off, or that the launcher is at fault. */
#pragma once

#include "recovery/board.h"

/* The hosts that the servers have found silent, with commas between, for the caller to free; or NULL. */
char *silent_hosts(const struct board *board);

/* Those of one such list that are in the other too; or NULL. */
char *hosts_in_both(const char *list, const char *other);

/* The run's hosts that match the patterns, as such a list; or NULL. */
char *hosts_matching(const struct board *board, const char *patterns);

/* Adds a host, or a list of them, to a list that may be NULL. */
void hosts_add(char **list, const char *hosts);

/* Whether the hosts in the list are fewer than half of the run's; or with `even_half`, no more than half. */
bool hosts_are_few(const struct board *board, const char *list, bool even_half);
