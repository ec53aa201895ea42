/* Lustre, through a liblustreapi that is loaded at the first call. Thread-safe.
 * A call that takes `fd` takes an open file on Lustre. Each returns 0 or an explained -errno: -ELIBACC
 * without the library. A `pool` of "" is none. */
#pragma once

#include "flush/striping/lustre_abi.h"
#include "flush/striping/site_layout.h"

/* Counts the OSTs of a pool that can take a new object, up to the site's cap for one file. That costs one
 * request for each OST, so the answer is kept for a minute. `folder` is one on that file system in which a
 * file can be made. */
int lustre_usable_osts(int fd, const char *folder, const char *pool, uint32_t *count);

/* Notes that Lustre has granted a file only `count` OSTs, so that plans ask for no more until the OSTs are
 * counted again. */
void lustre_note_cap(const char *pool, uint32_t count);

/* -EEXIST if the file has a layout. Success does not mean that it got this one: read it back. */
int lustre_set_stripes(int fd, struct stripe_plan plan, int first_ost, const char *pool);

/* Gives a file without a layout its folder's default. */
int lustre_set_default(int fd);

/* -ENODATA if the file has no layout yet. */
int lustre_get_layout(int fd, struct site_layout *layout);

/* What a new file in that folder gets by default. Kept for a minute, for the last folder. */
int lustre_get_default(const char *folder, struct site_layout *layout);
