#include "preload/interpose.h"

#include "preload/capture/process.h"

#include "common/clock.h"
#include "common/log.h"
#include "preload/capture/description.h"
#include "preload/capture/streams.h"
#include "preload/settings.h"
#include "protocol/wire.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#define RETRY_SECONDS 0.005

bool process_captures;
setting_TEXT captured_patterns;

static struct {
    pthread_mutex_t lock; /* For connecting. */
    struct client *_Atomic client;
} process = {.lock = PTHREAD_MUTEX_INITIALIZER};

static int connect_as(struct client_identity identity, struct client **client)
{
    const struct settings *settings = preload_settings();

    if (!settings)
        return -EINVAL;
    if (getrandom(&identity.job, sizeof identity.job, GRND_NONBLOCK) != sizeof identity.job)
        identity.job = (uint64_t)getpid() << 32 ^ (uint64_t)(seconds_now() * 1e9);
    identity.role = ROLE_POSIX;
    identity.keeper = &description_keeper;
    return client_connect(settings, &identity, 0, client);
}

/* A client whose servers have gone is left to the files that it still has. */
static int get_client(struct client_identity identity, struct client **client)
{
    sigset_t all;
    sigset_t before;

    *client = process.client;
    if (*client && client_is_live(*client))
        return 0;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pthread_mutex_lock(&process.lock);
    *client = process.client;
    const int error = *client && client_is_live(*client) ? 0 : connect_as(identity, client);
    if (!error)
        process.client = *client;
    pthread_mutex_unlock(&process.lock);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

int process_client(struct client **client)
{
    return get_client((struct client_identity){.node_size = 1}, client);
}

int univistor_share_client(unsigned wire_version, const struct client_identity *identity, double patience,
                           struct client **client)
{
    const double deadline = seconds_now() + patience;
    int error = -ENOTSUP;

    while (process_captures && wire_version == WIRE_VERSION &&
           (error = get_client(*identity, client)) == -ECONNREFUSED && seconds_now() < deadline)
        sleep_seconds(RETRY_SECONDS);
    return error;
}

static struct client *usable_client(void)
{
    struct client *client = process.client;

    return client && table_is_ours() && client_is_live(client) && !client_is_interrupted(client) ? client
                                                                                                 : NULL;
}

/* Closes the files when the client cannot be used, because the servers have stopped or this is a signal
 * handler. To the servers, a demotion is a close. */
static void close_without_server(void)
{
    if (client_is_live(process.client))
        demote_for_child(true, "a signal handler");
    for (int fd = 0; !client_is_live(process.client) && fd < table_end(); fd++)
        description_drop(descriptor_detach(fd, false));
}

void process_before_exit(int status)
{
    struct client *client = usable_client();

    if (!client && status == 0 && process.client && table_is_ours())
        close_without_server();
    if (!client)
        return;
    const struct settings *settings = client_settings(client);
    for (int fd = 0; fd < table_end(); fd++) {
        struct description *description = description_take(fd);

        if (description)
            description_note_bypassed(description);
        description_drop(description);
    }
    if (status == 0)
        client_end_normally(client, KIND_POSIX);
    else
        client_end_in_failure(client);
    /* Files are closed here only if the exit has to wait for them. Otherwise that is left to the server,
     * since other threads may still be using them. */
    for (int fd = 0;
         status == 0 && (settings->wait_at_exit || settings->flush == FLUSH_SYNC) && fd < table_end(); fd++)
        description_drop(descriptor_detach(fd, false));
    client_await_own_files(client, false);
}

/* An `exec` closes the hidden descriptors, and with them would go the locks and claims of files that stay
 * open. */
void process_before_exec(void)
{
    bool has_heirlooms = false;
    bool has_claims = false;

    if (table_end() == 0 || !table_is_ours())
        return;
    demote_for_child(true, "exec");
    for (int fd = 0; fd < table_end(); fd++) {
        struct description *description = description_take(fd);

        if (description && NEXT(fcntl)(fd, F_GETFD) == 0)
            has_heirlooms |= description->has_locks || description->claims.ids[0];
        has_claims |= description && description->claims.ids[0];
        description_drop(description);
    }
    if (usable_client() && has_claims)
        client_end_normally(process.client, KIND_POSIX);
    if (has_heirlooms)
        table_bequeath_hidden();
}

/* Exit handlers run in the reverse order of their registration, so this comes after the program's and after
 * all destructors, which may still write. Only libc's flush of the streams comes later. */
static void at_exit(int status, void *unused)
{
    (void)unused;
    if (!process.client)
        return;
    streams_flush_at_exit();
    process_before_exit(status);
}

static void before_fork(void)
{
    demote_for_child(true, "fork");
}

/* The child connects anew, so the server can tell which of the two has died. */
static void in_child(void)
{
    table_reset();
    descriptions_reset();
    if (process.client)
        client_unmap(process.client);
    process.client = NULL;
    process.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

__attribute__((constructor)) static void begin_process(void)
{
    const char *patterns = getenv(POSIX_VARIABLE) ?: "";

    if ((!*patterns && !getenv(DEFERRED_VARIABLE)) || process_is_exempt())
        return;
    table_start();
    pthread_atfork(before_fork, NULL, in_child);
    on_exit(at_exit, NULL);
    snprintf(captured_patterns, sizeof captured_patterns, "%s", patterns);
    process_captures = true;
}
