/* Keeps a copy of this server's catalog on its partner, so that recovery knows what a lost node had. Once it
 * has begun, every entry follows. server/space/catalog_copies.h is the other side. */
#pragma once

#include "server/runtime/server.h"
#include "store/catalog.h"

/* Both send the catalog as it is in the run folder. `mirror_begin` does nothing if mirroring has begun or
 * there is no partner. `mirror_renew` is called after a rewrite, and does nothing unless mirroring has
 * begun. */
void mirror_begin(struct server *server);
void mirror_renew(struct server *server);

void mirror_entry(struct server *server, const struct catalog_entry *entry, const void *text);

/* Waits until the partner has every entry so far. It comes between noting a change and acting on it. Fails if
 * there is no copy, and then recovery will find none either. */
int mirror_await(struct server *server);
