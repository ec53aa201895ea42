#include "preload/interpose.h"

#include "preload/capture/description.h"

#include "common/clock.h"
#include "common/direct_calls.h"
#include "common/file_key.h"
#include "common/log.h"
#include "common/mark.h"
#include "common/range.h"
#include "preload/bypassed.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#define MADE_AT_ONCE 32

/* A description's memory is never freed, so a thread may look at the count of one that has just been closed.
 * The table's lock covers this list. */
static struct description *unused;

static atomic_uint with_locks;

/* Every draft's descriptor is a copy of this hidden one, which is -1 until the first draft. The table's lock
 * covers it. */
static int stand_in = -1;

void descriptions_reset(void)
{
    unused = NULL;
    with_locks = 0;
    stand_in = -1;
}

struct description *description_make(struct client *client, int flags)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    struct table_lock lock;

    getrlimit(RLIMIT_FSIZE, &limit);
    table_take_spares();
    table_lock(&lock);
    if (!unused) {
        unused = calloc(MADE_AT_ONCE, sizeof *unused);
        for (int i = 1; unused && i < MADE_AT_ONCE; i++)
            unused[i - 1].next_unused = &unused[i];
    }
    struct description *description = unused;
    if (description) {
        unused = description->next_unused;
        *description = (struct description){
            .flags = flags, .size_limit = min_u64(limit.rlim_cur, INT64_MAX), .client = client, .real = -1};
        description->references = 1;
    }
    table_unlock(&lock);
    return description;
}

struct description *description_take(int fd)
{
    for (struct description *description; (description = table_peek(fd)) && table_is_surely_ours();) {
        unsigned count = description->references;

        if (count == 0 || !atomic_compare_exchange_weak(&description->references, &count, count + 1))
            continue;
        if (table_peek(fd) == description)
            return description;
        description_drop(description);
    }
    return NULL;
}

void description_note_bypassed(const struct description *description)
{
    if (client_is_demoted(description->file) && description_writes(description))
        bypassed_note(client_descriptor(description->file),
                      description->demoted_by ? description->demoted_by : "another use");
}

static int close_file(struct description *description)
{
    const double start = seconds_now();
    const bool is_demoted = client_is_demoted(description->file);

    description_note_bypassed(description);
    const bool is_settled = !client_is_live(description->client) && client_demote(description->file) == 0;
    /* Servers that stop leave a file that is open as never closed. */
    if (is_settled && description_writes(description))
        mark_forgive_unclosed(client_descriptor(description->file));
    const int error = client_close(description->file);
    client_release_claims(description->client, &description->claims,
                          outcome_of_open(&description->claims, description_writes(description),
                                          description->wrote || is_demoted, description->bytes_read));
    if (description->real >= 0)
        table_close_hidden(description->real);
    client_count_blocked(description->client, seconds_now() - start, 1);
    if (description->is_demoted || is_settled || !description_writes(description))
        return 0;
    description_warn(description, error);
    return error;
}

int description_drop(struct description *description)
{
    struct table_lock lock;
    int cancel_state;

    if (!description || --description->references > 0)
        return 0;
    /* The file then stays open until the process ends. */
    if (client_is_interrupted(description->client))
        return 0;
    const int saved = errno;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    const int error = description->file ? close_file(description) : 0;
    with_locks -= description->has_locks;
    table_lock(&lock);
    description->next_unused = unused;
    unused = description;
    table_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved;
    return error;
}

static int open_for_path_only(int file, bool closes_on_exec)
{
    char link[FILE_LINK_PATH_MAX];

    file_link_path(file, link);
    return direct_result(syscall(SYS_openat, AT_FDCWD, link, O_PATH | (closes_on_exec ? O_CLOEXEC : 0)));
}

/* Makes a draft's descriptor. It is of something that cannot be opened again through /proc, so that no call
 * that we miss can lose bytes in it. */
static int copy_stand_in(bool closes_on_exec)
{
    if (stand_in < 0) {
        const int event = direct_result(eventfd(0, EFD_CLOEXEC));

        stand_in = event < 0 ? event : table_hide(open_for_path_only(event, true), false);
        if (event >= 0)
            NEXT(close)(event);
    }
    return stand_in < 0 ? stand_in
                        : direct_result(NEXT(fcntl)(stand_in, closes_on_exec ? F_DUPFD_CLOEXEC : F_DUPFD, 0));
}

/* Needs the table's lock. */
static void replace_descriptors(const struct description *description, int with)
{
    for (int fd = 0; fd < table_end(); fd++) {
        if (table_peek(fd) == description)
            NEXT(dup3)(with, fd, NEXT(fcntl)(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0);
    }
}

void description_drop_stand_in(struct description *description)
{
    struct table_lock lock;

    if (!description->has_stand_in || client_is_draft(description->file))
        return;
    table_lock(&lock);
    const int fd =
        description->is_demoted ? -1 : open_for_path_only(client_descriptor(description->file), true);
    if (fd >= 0) {
        replace_descriptors(description, fd);
        NEXT(close)(fd);
    }
    description->has_stand_in = fd < 0 && !description->is_demoted;
    table_unlock(&lock);
}

int description_file(struct description *description)
{
    const int error = client_make_real(description->file);

    description_drop_stand_in(description);
    return error ? error : client_descriptor(description->file);
}

int description_install(struct description *description, bool closes_on_exec)
{
    struct description *stale = NULL;
    struct table_lock lock;

    description->has_stand_in = client_is_draft(description->file);
    table_lock(&lock);
    int fd = description->has_stand_in
                 ? copy_stand_in(closes_on_exec)
                 : open_for_path_only(client_descriptor(description->file), closes_on_exec);
    if (fd >= TABLE_SIZE) {
        NEXT(close)(fd);
        fd = -EMFILE;
    }
    if (fd >= 0) {
        description->references++;
        stale = table_replace(fd, description);
    }
    table_unlock(&lock);
    description_drop(stale);
    return fd;
}

static bool is_same_file(int one, int other)
{
    struct stat first;
    struct stat second;

    return direct_fstat(one, &first) == 0 && direct_fstat(other, &second) == 0 &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static bool is_locked_file(int file)
{
    bool is_locked = false;

    for (int fd = 0; with_locks > 0 && !is_locked && fd < table_end(); fd++) {
        struct description *description = description_take(fd);

        is_locked =
            description && description->has_locks && is_same_file(file, client_descriptor(description->file));
        description_drop(description);
    }
    return is_locked;
}

/* Moving a descriptor closes one, which would drop the program's locks on that file. */
static int hide(int fd)
{
    return fd < 0 ? fd : table_hide(fd, is_locked_file(fd));
}

const struct keeper description_keeper = {calloc, free, hide, table_close_hidden};

void description_note_locks(struct description *description)
{
    with_locks += !atomic_exchange(&description->has_locks, true);
}

int description_real(struct description *description)
{
    int known = description->real;

    if (known >= 0)
        return known;
    const int file = description_file(description);
    /* A FUSE server hears of O_APPEND only at the open, and would write at this node's idea of the end. */
    const int flags = description->flags & (O_ACCMODE | O_SYNC | O_DSYNC | O_APPEND);
    const int fd = file < 0 ? file : hide(file_reopen(file, flags));
    if (fd < 0 || atomic_compare_exchange_strong(&description->real, &known, fd))
        return fd;
    table_close_hidden(fd);
    return known;
}

int description_sync(struct description *description)
{
    uint64_t clock;
    const int error = client_publish(description->file, &clock);

    return error ? error : client_sync(description->file, clock);
}

/* Needs the table's lock. */
static void hand_over(struct description *description)
{
    const uint64_t position = atomic_fetch_or(&description->position, POSITION_GONE);

    NEXT(lseek)(description->real, (off_t)position, SEEK_SET);
    if (NEXT(fcntl)(description->real, F_SETFL, description->flags & CHANGEABLE_FLAGS) != 0)
        NEXT(fcntl)(description->real, F_SETFL, description->flags & (O_APPEND | O_NONBLOCK));
    replace_descriptors(description, description->real);
    description->is_demoted = true;
}

static int try_to_demote(struct description *description, const char *call)
{
    struct table_lock lock;
    const int error = client_demote(description->file);
    const int real = error ? error : description_real(description);

    if (real < 0)
        return error ? error
                     : explain(real, "cannot hand a cached file over to %s: %s",
                               program_invocation_short_name, error_text(real));
    table_lock(&lock);
    if (!description->is_demoted) {
        description->demoted_by = call;
        hand_over(description);
    }
    table_unlock(&lock);
    return 0;
}

/* If the program has used up its descriptors, this borrows the spare ones, and gives them back. */
int description_demote(struct description *description, const char *call)
{
    int error = description->is_demoted ? 0 : try_to_demote(description, call);

    if (error && !table_has_free_number()) {
        table_release_spares();
        error = try_to_demote(description, call);
        if (!error && !is_locked_file(description->real))
            table_close_hidden(atomic_exchange(&description->real, -1));
        table_take_spares();
    }
    return error;
}

void description_warn(struct description *description, int error)
{
    const char *text = error ? explanation(error) : NULL;

    if (text && strcmp(text, error_text(error)) != 0 && !atomic_exchange(&description->has_warned, true))
        log_warning("%s", text);
}

bool demote_slowly(int fd, const char *call)
{
    struct description *description = description_take(fd);
    const int saved = errno;
    int cancel_state;

    if (!description)
        return true;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    const int error = description_demote(description, call);
    description_warn(description, error);
    description_drop(description);
    pthread_setcancelstate(cancel_state, NULL);
    errno = error ? error_to_errno(error) : saved;
    return !error;
}

void demote_for_child(bool gets_all, const char *call)
{
    const int saved = errno;

    for (int fd = 0; fd < table_end(); fd++) {
        if (table_peek(fd) && (gets_all || NEXT(fcntl)(fd, F_GETFD) == 0))
            demote(fd, call);
    }
    errno = saved;
}

void demote_file(int file, const char *call)
{
    for (int fd = 0; fd < table_end(); fd++) {
        struct description *description = description_take(fd);

        if (description && is_same_file(file, client_descriptor(description->file)))
            description_warn(description, description_demote(description, call));
        description_drop(description);
    }
}

bool descriptor_is_served(int fd)
{
    struct description *description = description_take(fd);
    const bool is_served = description && !description->is_demoted;

    description_drop(description);
    return is_served;
}

bool descriptor_is_draft(int fd)
{
    const struct description *seen = table_peek(fd);
    struct description *description = seen && seen->has_stand_in ? description_take(fd) : NULL;
    const bool is_draft = description && client_is_draft(description->file);

    description_drop(description);
    return is_draft;
}

struct description *descriptor_detach(int fd, bool closes)
{
    struct table_lock lock;

    if (!table_peek(fd) || !table_is_surely_ours())
        return NULL;
    table_lock(&lock);
    struct description *description = table_replace(fd, NULL);
    if (description && closes)
        NEXT(close)(fd);
    table_unlock(&lock);
    /* Closing any copy drops the process's locks on the file, but closing an O_PATH descriptor does not. */
    if (description && closes && with_locks > 0 && description->references > 1)
        NEXT(close)(NEXT(dup)(client_descriptor(description->file)));
    return description;
}
