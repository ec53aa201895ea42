/* One call on a path. The servers serve it, or make ready for the real call. */
#pragma once

#include "preload/defer/process.h"
#include "preload/defer/route.h"

#include <fcntl.h>

/* What `detour_begin` returns, unless the call fails. */
enum { SERVED, TO_DISK };

struct detour {
    struct route route;
    const char *path; /* For the real call. */
    struct name_request request;
    struct name_reply reply;
    struct borrowed borrowed;
    bool is_deferred;
    int saved_errno;
    int cancel_state;
};

/* Fills in what the terms lack of the process's own. `names` is for NAME_LIST. Unless it fails, keeps errno.
 */
int detour_begin(struct detour *detour, int folder, const char *path, struct name_request request);

/* The same for a rename, which is served or else is left as it is. */
int detour_rename(int from_folder, const char *from, int to_folder, const char *to, unsigned flags);

/* Follows every `detour_begin`. `is_gone` says that the real call has taken the name away. Keeps errno. */
void detour_end(struct detour *detour, bool is_gone);

/* Whether the path leads into a deferred folder, as far as its text tells. */
bool path_is_deferred(int folder, const char *path);

/* For a call on a descriptor: if that is a stand-in, makes ready as for the verb, and puts the real folder in
 * its place. */
int prepare_descriptor(int fd, enum name_verb verb);

/* If the path names a descriptor, as those in /proc do, has a real file or folder put behind that. */
void prepare_reopening(const char *path);

#define ASKING(...) ((struct name_request){.terms = {__VA_ARGS__}})

/* The body of a function whose `call` takes `path`. `if_served` is its result then, and may look at `detour`.
 */
#define DETOUR_OF(type, failure, folder, path, request, if_served, call, is_removal)                         \
    struct detour detour;                                                                                    \
    const int way = detour_begin(&detour, folder, path, request);                                            \
    (path) = detour.path;                                                                                    \
    type result = way == TO_DISK ? (call) : way == SERVED ? (if_served) : (fail_with(way), (failure));       \
    detour_end(&detour, (is_removal) && way == TO_DISK && result != (failure));                              \
    return result

#define DETOUR(folder, path, request, if_served, call)                                                       \
    DETOUR_OF(int, -1, folder, path, request, if_served, call, false)

/* For a call that needs the real thing. */
#define PREPARED(folder, path, name_verb, is_followed, call)                                                 \
    DETOUR(folder, path, ASKING(.verb = (name_verb), .follows = (is_followed)), 0, call)
