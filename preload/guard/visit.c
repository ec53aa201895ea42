#include "preload/guard/visit.h"

#include "client/fresh.h"
#include "common/direct_calls.h"
#include "common/file_key.h"
#include "common/log.h"

#include <pthread.h>
#include <signal.h>

static _Thread_local struct visit *current __attribute__((tls_model("initial-exec")));

bool visit_begin(struct visit *visit)
{
    uint64_t blocked = 0;

    if (process_is_exempt())
        return false;
    /* A call during a visit is the guard's own, unless it comes from a handler, whose signal is blocked. */
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &blocked, sizeof blocked);
    if (current && current->blocked_signals == blocked)
        return false;
    *visit = (struct visit){.saved_errno = errno, .blocked_signals = blocked, .interrupted = current};
    current = visit;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &visit->cancel_state);
    return true;
}

void visit_end(struct visit *visit)
{
    client_disconnect(visit->client);
    current = visit->interrupted;
    pthread_setcancelstate(visit->cancel_state, NULL);
    errno = visit->saved_errno;
}

static const char *guard_state_dir(void)
{
    const struct settings *settings = preload_settings();

    return settings ? settings->state_dir : NULL;
}

struct client *visit_client(struct visit *visit)
{
    if (visit->tried)
        return visit->client;
    visit->tried = true;

    const struct settings *settings = preload_settings();
    const struct client_identity tool = {.role = ROLE_TOOL, .node_size = 1};
    if (settings && client_connect(settings, &tool, 0, &visit->client) != 0)
        visit->client = NULL;
    return visit->client;
}

static bool is_ours(struct visit *visit, const struct mark *mark)
{
    struct client *client = visit_client(visit);

    return client && client_run(client) == mark->run;
}

static enum holder find_holder(struct visit *visit, struct subject *subject)
{
    subject->error = mark_read(subject->fd, &subject->mark);
    if (!subject->error && is_ours(visit, &subject->mark))
        return HELD_BY_US;
    /* The servers may have finished the file, and left, since the first look. */
    if (!subject->error)
        subject->error = mark_read(subject->fd, &subject->mark);
    if (!subject->error)
        return HELD_BY_OTHERS;
    return subject->error == -ENODATA ? HELD_BY_NOBODY : HELD_UNKNOWN;
}

/* The mark is read before this node's view is renewed, because a flush that has taken the mark off has
 * already told this node's server. */
static int find_once(struct visit *visit, struct place place, const struct looking *looking,
                     struct subject *subject)
{
    *subject = (struct subject){.fd = -1};

    int fd = direct_open(place.folder, place.path, O_PATH | (place.follow ? 0 : O_NOFOLLOW), 0);
    int error = fd < 0 ? fd : direct_fstat(fd, &subject->status);
    if (!error && S_ISREG(subject->status.st_mode)) {
        subject->fd = fd;
        subject->holder = find_holder(visit, subject);
        if (subject->error == -ESTALE || subject->error == -ENOENT)
            return -ESTALE;
        if (traits_on(fd, subject->status.st_dev).coherence == COHERENT || !visit_client(visit))
            return 0;
        return client_catch_up(visit->client, fd, looking, false) == -ESTALE
                   ? -ESTALE
                   : direct_fstat(fd, &subject->status);
    }
    if (fd >= 0)
        close(fd);
    if (is_shortage(error)) {
        subject->holder = HELD_UNKNOWN;
        subject->error = error;
    }
    return error;
}

void subject_find(struct visit *visit, struct place place, struct subject *subject)
{
    struct looking looking = {.folder = place.folder, .path = place.path};

    while (find_once(visit, place, &looking, subject) == -ESTALE && look_again(&looking))
        subject_close(subject);
    subject->was_stale = looking.deadline != 0;
}

bool subject_is_outdated(const struct subject *subject, struct place place)
{
    const int flags = place.follow ? 0 : AT_SYMLINK_NOFOLLOW;
    struct glance glance;

    return subject->fd >= 0
               ? !path_leads_to(place.folder, place.path, flags, subject->fd)
               : subject->holder == HELD_BY_NOBODY &&
                     file_glance(place.folder, place.path, flags, &glance) == 0 && glance.is_regular;
}

void subject_close(struct subject *subject)
{
    if (subject->fd >= 0)
        close(subject->fd);
    subject->fd = -1;
}

int subject_act(struct visit *visit, struct subject *subject, const char *path, enum file_action action,
                uint64_t argument, struct cached_file *state)
{
    int error = 0;

    if (state)
        *state = (struct cached_file){0};
    switch (subject->holder) {
    case HELD_BY_NOBODY:
        break;
    case HELD_BY_US:
        error = client_act(visit->client, subject->fd, action, argument, state);
        /* Servers that are stopping hang up once all is flushed. */
        if (error == -EIO && mark_read(subject->fd, &subject->mark) == -ENODATA) {
            subject->holder = HELD_BY_NOBODY;
            error = 0;
        }
        break;
    case HELD_BY_OTHERS:
        error = mark_refuse(path, &subject->mark, guard_state_dir());
        break;
    case HELD_UNKNOWN:
        if (subject->error != -ERR_LATER_FORMAT)
            return subject->error;
        error = mark_refuse_later(path);
        break;
    }
    if (error)
        log_warning("%s", explanation(error));
    return error;
}

void subject_drop_copy(struct visit *visit, const struct subject *subject)
{
    if (subject->fd >= 0 && descriptor_may_be_cached(subject->fd) && visit_client(visit))
        client_act(visit->client, subject->fd, FILE_RELEASE, 0, NULL);
}

void visit_to_drop_copy(struct place place)
{
    struct visit visit;
    struct subject subject;

    if (!place.path || !may_be_cached(place) || !visit_begin(&visit))
        return;
    subject_find(&visit, place, &subject);
    subject_drop_copy(&visit, &subject);
    subject_close(&subject);
    visit_end(&visit);
}

bool subject_is_writable(struct visit *visit, const struct subject *subject)
{
    char link[FILE_LINK_PATH_MAX];

    /* If this node's view of the permissions were stale, bytes would be cut off for a call that then
     * fails. */
    if (subject->holder == HELD_BY_US)
        client_catch_up(visit->client, subject->fd, NULL, true);
    file_link_path(subject->fd, link);
    return faccessat(AT_FDCWD, link, W_OK, AT_EACCESS) == 0;
}
