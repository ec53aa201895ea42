/* The calls of client.h for a file that was opened as a draft. Each gives -ERR_MADE_REAL if `draft_real` is
 * to serve it instead. */
#pragma once

#include "client/state.h"

int draft_write(struct client_file *file, const struct piece *pieces, size_t count);
int draft_append(struct client_file *file, struct piece *pieces, size_t count);
int draft_read(struct client_file *file, const struct piece *pieces, size_t count, uint64_t *done);
int draft_size(struct client_file *file, uint64_t *size);
int draft_resize(struct client_file *file, uint64_t size, bool grow_only);
int draft_sync(struct client_file *file);
int draft_pointer(struct client_file *file, int64_t amount, bool sets, int64_t *before);

/* `draft_skip` serves a call that has nothing to do on a draft. `draft_leave` serves one that no draft can:
 * it has the draft made real, and opens that file. */
int draft_skip(const struct client_file *file);
int draft_leave(struct client_file *file);

int draft_close(struct client_file *file);

/* The ordinary file that has taken the draft's place; NULL while it is still a draft. */
struct client_file *draft_real(const struct client_file *file);

/* Begins a function of client.h. If the file is a draft, returns the result of `call`. If it has been made
 * real, points `file` to the real one and goes on. */
#define SERVE_DRAFT(file, call)                                                                              \
    do {                                                                                                     \
        if (__builtin_expect((file)->draft != NULL, 0)) {                                                    \
            const int served = (call);                                                                       \
            if (served != -ERR_MADE_REAL)                                                                    \
                return served;                                                                               \
            (file) = draft_real(file);                                                                       \
        }                                                                                                    \
    } while (0)

/* The file that has a descriptor and a slot, once there is one. */
static inline const struct client_file *as_it_is(const struct client_file *file)
{
    return file->draft && draft_real(file) ? draft_real(file) : file;
}
