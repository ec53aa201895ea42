/* Lustre, through a liblustreapi that is loaded at the first call. Thread-safe.
 * Each call takes an open file on Lustre, and returns 0 or an explained -errno: -ELIBACC without the library.
 */
#pragma once

#include "flush/striping/stripe_plan.h"

/* Counts the OSTs that can take a new object. One RPC for each, so the answer is kept for a minute. */
int lustre_usable_osts(int fd, uint32_t *count);

/* -EEXIST if the file has a layout. Success does not mean that it got this one: read it back. */
int lustre_set_stripes(int fd, struct stripe_plan plan, int first_ost);

/* Gives a file without a layout its folder's default. */
int lustre_set_default(int fd);

/* -ENODATA if the file has no layout yet. Of a composite layout, the component that holds most of the first
 * `file_size` bytes. */
int lustre_get_stripes(int fd, uint64_t file_size, struct stripe_plan *stripes);
