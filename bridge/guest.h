/* A remote process, as its bridge knows it: one client that acts for it, and the files that it has open. Each
 * of its connections has a thread, and these calls are thread-safe. */
#pragma once

#include "client/client.h"
#include "protocol/wire.h"

struct guest;

/* For a connection's `hello`: makes a guest, or finds the one whose session that names. An error is
 * explained. */
int guest_enter(const struct settings *settings, const struct hello_message *hello, struct guest **guest);

/* With its last connection the guest goes, and the files that it has left open count as never closed. */
void guest_leave(struct guest *guest);

/* One of its connections has ended while its thread waits for the server, perhaps for ever. If all have, this
 * ends the waits. `guest_unstrand` comes before that connection leaves. */
void guest_strand(struct guest *guest);
void guest_unstrand(struct guest *guest);

struct client *guest_client(const struct guest *guest);

/* Returns the file's number. */
uint64_t guest_add_file(struct guest *guest, struct client_file *file, const struct file_key *key);

/* A new descriptor of that file if any guest has it open, with a name or without; else -ENOENT. */
int guests_find_open_file(const struct file_key *key);

/* NULL if there is no such file. `guest_put_file` has to follow, unless the file is `taken` from the guest
 * for good, which it cannot be while another thread has it. */
struct client_file *guest_get_file(struct guest *guest, uint64_t number, bool is_taken);
void guest_put_file(struct guest *guest, uint64_t number);
