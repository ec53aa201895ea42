/* A description is one open of a captured file, with the position and the flags that copies of its descriptor
 * share. It stays in the table when it is demoted, since closing any descriptor of the file would drop the
 * program's locks.
 *
 * All calls are safe in any thread and in a signal handler. Errors are negative, as in common/error.h. */
#pragma once

#include "client/deferred.h"
#include "client/workflow.h"
#include "preload/capture/table.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Set in a position that a demotion has taken over. */
#define POSITION_GONE (1ULL << 63)

/* The flags that F_SETFL changes. */
#define CHANGEABLE_FLAGS (O_APPEND | O_NONBLOCK | O_DIRECT | O_NOATIME)

struct description {
    atomic_uint references; /* Its entries in the table, and the calls that are using it. */
    _Atomic uint64_t position;
    atomic_int flags;
    atomic_bool is_demoted;   /* Its descriptors are real ones. */
    atomic_bool has_stand_in; /* Its descriptors are of no file, since it was opened as a draft. */
    uint64_t size_limit;      /* `ulimit -f` at the open. A call that would pass it is left to the kernel. */
    struct client *client;
    struct client_file *file;

    atomic_int real;        /* Hidden, and open as the program asked; -1 until locks or a demotion need it. */
    const char *demoted_by; /* The call that has demoted it, for the summary of a run. */
    atomic_bool has_locks;
    atomic_bool has_warned;

    /* For a workflow. */
    struct file_claims claims;
    atomic_bool wrote;
    _Atomic uint64_t bytes_read;

    /* See `capture_status`. */
    _Atomic uint64_t status_hash;
    _Atomic int64_t ctime_ns;

    struct description *next_unused;
};

static inline bool description_writes(const struct description *description)
{
    return (description->flags & O_ACCMODE) != O_RDONLY;
}

/* Makes a description with one reference, and no file yet. NULL without memory. */
struct description *description_make(struct client *client, int flags);

/* Returns a descriptor's description with a reference added, or NULL if it has none. */
struct description *description_take(int fd);

/* The last reference closes the file, and gets the result of that. Takes NULL. */
int description_drop(struct description *description);

/* Gives a description to the program: returns its descriptor, or an error. */
int description_install(struct description *description, bool closes_on_exec);

/* Once a draft has been made real, points its descriptors to the real file. */
void description_drop_stand_in(struct description *description);

/* Makes a draft real, and returns the descriptor that `client_descriptor` then gives. */
int description_file(struct description *description);

/* The program is about to lock the file through `real`. */
void description_note_locks(struct description *description);

/* Opens `real` if need be, and returns it. */
int description_real(struct description *description);

/* Follows UNIVISTOR_FLUSH, as MPI_File_sync does. */
int description_sync(struct description *description);

/* Flushes the file, and puts a real descriptor in the place of each of its own. `call` is a literal that says
 * why. */
int description_demote(struct description *description, const char *call);

/* Is called when the program is done with a file. Reports one that was written while demoted, for the summary
 * of a run. */
void description_note_bypassed(const struct description *description);

/* Tells the user of an error that has an explanation, once. */
void description_warn(struct description *description, int error);

/* Demotes any descriptor that is captured. If that fails, warns, sets errno and returns false. */
bool demote_slowly(int fd, const char *call);

static inline bool demote(int fd, const char *call)
{
    return !table_peek(fd) || demote_slowly(fd, call);
}

/* Demotes the descriptors that a child will get: all, or only those that outlast an `exec`. One that cannot
 * be demoted fails in the child. */
void demote_for_child(bool gets_all, const char *call);

/* Demotes this process's descriptors of the file that `file` is open on. */
void demote_file(int file, const char *call);

/* Whether it is captured, and not demoted. */
bool descriptor_is_served(int fd);
bool descriptor_is_draft(int fd);

/* Takes a descriptor out of the table, and returns its description with that reference, or NULL. With
 * `closes`, closes it. */
struct description *descriptor_detach(int fd, bool closes);

/* Resets this module in the child of a fork, which has no descriptions. */
void descriptions_reset(void);

/* The keeper of the process's client. */
extern const struct keeper description_keeper;
