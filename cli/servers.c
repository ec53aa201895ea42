#include "cli/servers.h"

#include "cli/batch_system.h"
#include "cli/connection.h"
#include "cli/flush_meter.h"
#include "cli/installation.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/recover.h"
#include "common/clock.h"
#include "common/folders.h"
#include "common/log.h"
#include "common/value.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define POLL_SECONDS 0.005
/* Servers whose connection was lost may never have heard of the stop, so they get less time to exit. */
#define LOST_PATIENCE_SECONDS 2
#define EXIT_PATIENCE_SECONDS 60
#define FEW_DESCRIPTORS 256

static void log_path(const struct settings *settings, char path[PATH_MAX])
{
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof host);
    snprintf(path, PATH_MAX, "%s/logs/%s.%s.log", settings->state_dir, settings->instance, host);
}

static int open_log(const char *path)
{
    make_parents_of(path);

    int fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);

    if (fd < 0)
        return explain(-errno,
                       "cannot create %s: %s. Set UNIVISTOR_STATE_DIR to a folder that you can write.", path,
                       strerror(errno));
    return fd;
}

/* The supervisor holds a lock on the log. Some file systems have no locks; the servers' own then decide. */
static bool lock_log(int fd)
{
    struct stat status;

    if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return false;
    return fstat(fd, &status) == 0 && status.st_nlink > 0;
}

/* Passes on what the servers have printed since the last time. A mark in the log says how far that was. */
static void show_log(int fd)
{
    static const char shown[] = "(The above has been shown.)\n";
    char text[16384];
    off_t end = lseek(fd, 0, SEEK_END);
    ssize_t length =
        pread(fd, text, sizeof text - 1, end < (off_t)sizeof text ? 0 : end - (off_t)sizeof text + 1);
    const char *news = text;

    if (length <= 0)
        return;
    text[length] = '\0';
    for (const char *mark; (mark = strstr(news, shown));)
        news = mark + strlen(shown);
    if (*news && fputs(news, stderr) >= 0)
        dprintf(fd, "%s", shown);
}

/* Under a low limit the loader or MPI can fail, before the server is able to name the cause. */
static void describe_limits(char *text, size_t room)
{
    static const struct {
        int resource;
        char flag;
        rlim_t ample;
    } limits[] = {{RLIMIT_AS, 'v', RLIM_INFINITY},
                  {RLIMIT_DATA, 'd', RLIM_INFINITY},
                  {RLIMIT_FSIZE, 'f', RLIM_INFINITY},
                  {RLIMIT_NOFILE, 'n', FEW_DESCRIPTORS}};
    size_t length = 0;

    *text = '\0';
    for (size_t i = 0; i < sizeof limits / sizeof *limits && length < room; i++) {
        struct rlimit limit;
        struct short_text value;

        if (getrlimit(limits[i].resource, &limit) != 0 || limit.rlim_cur >= limits[i].ample)
            continue;
        value = size_text(limit.rlim_cur);
        if (limits[i].resource == RLIMIT_NOFILE)
            snprintf(value.text, sizeof value.text, "%ju", (uintmax_t)limit.rlim_cur);
        length += (size_t)snprintf(
            text + length, room - length,
            "\n           `ulimit -%c` is %s here. If no other cause is named above, raise it.",
            limits[i].flag, value.text);
    }
}

static int await_ready(const struct supervisor_options *options, struct servers *servers)
{
    double deadline = seconds_now() + options->settings->start_timeout;
    char limits[512];
    bool late = false;
    int error;

    while ((error = try_instance(options->settings, &servers->client)) == -ECONNREFUSED) {
        late = seconds_now() > deadline;
        if (late || !process_lives(servers->supervisor.pid))
            break;
        sleep_seconds(POLL_SECONDS);
    }
    if (error)
        supervisor_finish(&servers->supervisor);
    show_log(options->lock);
    if (!error)
        return 0;
    if (late)
        return explain(
            -ETIMEDOUT,
            "no server was ready on this node after %s. The launcher was '%s'.\n"
            "           It has to start one here too. If it is only slow, raise UNIVISTOR_START_TIMEOUT.",
            duration_text(options->settings->start_timeout).text, options->launcher);
    if (error != -ECONNREFUSED)
        return error;
    describe_limits(limits, sizeof limits);
    return explain(error, "the servers did not start%s%s. `univistor doctor` may say more.%s",
                   *options->launcher ? " through: " : "", options->launcher, limits);
}

static int launch(const struct settings *settings, const char *log, int lock, bool background,
                  struct servers *servers)
{
    char server[PATH_MAX];
    char *launcher;
    int error = find_server(server);

    if (!error)
        error = batch_launcher(settings, NULL, &launcher);
    if (error)
        return error;

    /* The output gets a descriptor of its own, so that no process that the launcher leaves behind keeps the
     * lock. */
    int output = open(log, O_WRONLY | O_TRUNC | O_APPEND | O_CLOEXEC);
    const struct supervisor_options options = {
        settings, launcher, server, log, background ? output : STDERR_FILENO, lock};

    setenv("UNIVISTOR_INSTANCE", settings->instance, 1);
    if (output < 0) {
        error = explain(-errno, "cannot open %s: %s.", log, strerror(errno));
    } else {
        error = supervisor_start(&options, &servers->supervisor);
        close(output);
    }
    if (!error)
        error = await_ready(&options, servers);
    servers->started = !error;
    free(launcher);
    return error;
}

int servers_start(const struct settings *settings, bool background, struct servers *servers)
{
    double deadline = seconds_now() + settings->start_timeout;
    char log[PATH_MAX];
    int error;

    *servers = (struct servers){0};
    log_path(settings, log);
    while ((error = try_instance(settings, &servers->client)) == -ECONNREFUSED) {
        int lock = open_log(log);

        if (lock < 0)
            return lock;
        if (lock_log(lock)) {
            recover_own_node(settings, false);
            error = launch(settings, log, lock, background, servers);
            close(lock);
            break;
        }
        close(lock);
        if (seconds_now() > deadline)
            return explain(-EBUSY, "the servers of instance '%s' are still starting or stopping: see %s.",
                           settings->instance, log);
        sleep_seconds(10 * POLL_SECONDS);
    }
    return error;
}

/* Returns the pid of this process's server, or 0 if that is on another node or does not answer. A stop waits
 * for this pid too, since a server that was started by hand has no supervisor. */
static pid_t server_pid(struct client *client)
{
    json_t *status;

    if (client_is_remote(client) || fetch_status(client, false, &status) != 0)
        return 0;

    json_t *server = json_array_get(json_object_get(status, "servers"), (size_t)client_server(client));
    pid_t pid = (pid_t)json_count(server, "pid");

    json_decref(status);
    return pid;
}

int servers_stop(const struct settings *settings, struct client *client, bool discard, bool leave)
{
    struct flush_meter meter;
    char log[PATH_MAX];
    pid_t pid = server_pid(client);

    log_path(settings, log);

    int lock = open(log, O_RDWR | O_APPEND | O_CLOEXEC);

    flush_meter_start(&meter, settings);

    int error = client_stop(client, discard, leave);
    double deadline =
        seconds_now() + (client_has_lost_server(client) ? LOST_PATIENCE_SECONDS : EXIT_PATIENCE_SECONDS);

    flush_meter_stop(&meter);
    while ((!error || leave || error == -ERR_DIVERTED || error == -ERR_PROGRAM_FAILED) &&
           seconds_now() < deadline &&
           (process_lives(pid) || (flock(lock, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK)))
        sleep_seconds(POLL_SECONDS);
    if (lock >= 0) {
        show_log(lock);
        close(lock);
    }
    return error;
}
