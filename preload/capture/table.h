/* What each of the process's descriptors is to us. Most are nothing, and finding that out takes one load.
 *
 * A captured descriptor is the program's. It is an O_PATH descriptor of the real file, so a call that we do
 * not see fails, and it stands for a description. A hidden descriptor is the client's own, which the program
 * may not close. */
#pragma once

#include "client/keeper.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#define TABLE_SIZE 65536

struct description;

extern struct description *_Atomic table_entries[TABLE_SIZE];

/* The answer may be out of date at once, unless the caller has the lock. */
static inline struct description *table_peek(int fd)
{
    return (unsigned)fd < TABLE_SIZE ? atomic_load_explicit(&table_entries[fd], memory_order_acquire) : NULL;
}

/* Whether a descriptor of this number may be captured. */
bool table_takes(int fd);

/* No descriptor from here on has ever been captured or hidden. */
int table_end(void);

/* Has any child of a fork, even one made past libc, begin with no captured descriptor. */
void table_start(void);

/* Held from a call that opens, copies or closes a captured descriptor until the table shows that. Signals are
 * blocked meanwhile, so its holder must not wait for a server. The unlock keeps errno. */
struct table_lock {
    sigset_t signals;
    int cancel_state;
};

void table_lock(struct table_lock *lock);
void table_unlock(const struct table_lock *lock);

/* Needs the lock. Returns the entry that was there. */
struct description *table_replace(int fd, struct description *description);

/* False in a child that has not been through `table_reset`: one of `vfork`, which shares the table but not
 * the descriptors. */
bool table_is_ours(void);

/* The same, but without a system call unless this thread has called `table_note_vfork` since the last time.
 */
bool table_is_surely_ours(void);
void table_note_vfork(void);

/* For the child of a fork: closes the hidden descriptors, and forgets all. */
void table_reset(void);

/* Moves a descriptor above those that programs choose by number, or with `in_place` only notes it. */
int table_hide(int fd, bool in_place);
int table_close_hidden(int fd);
bool table_is_hidden(int fd);

/* Whether another file's hidden descriptors would leave the program three quarters of its limit. */
bool table_has_room(void);

/* A few hidden descriptors hold numbers for a demotion, in case the program leaves none free. */
bool table_has_free_number(void);
void table_take_spares(void);
void table_release_spares(void);

/* The hidden descriptors stay open in the program that this process becomes. */
void table_bequeath_hidden(void);
