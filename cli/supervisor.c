#include "cli/supervisor.h"

#include "cli/batch_system.h"
#include "cli/connection.h"
#include "cli/environment.h"
#include "cli/progress.h"
#include "common/clock.h"
#include "common/inherited.h"
#include "common/log.h"
#include "common/value.h"
#include "recovery/board.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define RELEASED ((pid_t)-1)
#define LAUNCHER_GRACE_SECONDS 10
#define WATCH_MS 200

struct watch {
    const struct settings *settings;
    pid_t launcher;
    pid_t program; /* 0 for none, or RELEASED. */
    int line;      /* -1 once the owner has gone. */
    bool stopping;
    atomic_bool is_launcher_stuck;
    double kill_time; /* When a launcher that ignores SIGTERM is killed; 0 for never. */
};

bool process_lives(pid_t pid)
{
    char text[256];

    snprintf(text, sizeof text, "/proc/%d/stat", (int)pid);

    FILE *file = fopen(text, "re");

    if (!file)
        return false;

    const char *name_end = fgets(text, sizeof text, file) ? strrchr(text, ')') : NULL;

    fclose(file);
    return name_end && name_end[1] && name_end[2] != 'Z';
}

/* Flushes ahead of the job's time limit. At the limit itself Slurm kills the launcher, and the servers with
 * it. */
static void *drain_before_time_limit(void *argument)
{
    const struct settings *settings = argument;
    struct client *client = NULL;
    double left;

    if (settings->drain_time <= 0 || !batch_time_left(&left))
        return NULL;

    double margin = settings->drain_time < left / 2 ? settings->drain_time : left / 2;

    sleep_seconds(left - margin);
    while (try_instance(settings, &client) != 0)
        sleep_seconds(1);
    log_warning("the job's time limit is %s away: from now on, all files are flushed as they are written.",
                duration_text(margin).text);
    for (int last = 0;; sleep_seconds(1)) {
        int error = client_flush_all(client, true);

        if (error && error != last)
            log_warning("%s", explanation(error));
        last = error;
    }
}

/* Has the launcher killed if it outlives the servers, since it may wait for ever for its part on a lost node.
 * If no node was found silent, it first gets time to wait for the slower servers. */
static void *end_launcher_after_servers(void *argument)
{
    struct watch *watch = argument;
    const struct settings *settings = watch->settings;
    struct client *client = NULL;

    while (try_instance(settings, &client) != 0)
        sleep_seconds(WATCH_MS * 1e-3);
    const struct board board = board_of(settings->state_dir, client_run(client));
    client_await_end(client);
    client_disconnect(client);
    for (int waited = 0; board_has(&board, POSTING_SILENT, 0) != 1; waited++) {
        if (settings->peer_timeout > 0 && waited > settings->peer_timeout + LAUNCHER_GRACE_SECONDS)
            break;
        sleep_seconds(1);
    }
    sleep_seconds(1);
    watch->is_launcher_stuck = true;
    kill(getpid(), SIGCHLD);
    return NULL;
}

static pid_t launch(const struct supervisor_options *options)
{
    pid_t pid = fork();
    sigset_t none;
    char *script;

    if (pid != 0)
        return pid;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    environment_leave_job_step();
    if (!*options->launcher)
        execl(options->server, options->server, "--stay", NULL);
    else if (asprintf(&script, "exec env %s \"$@\"", options->launcher) >= 0)
        execl("/bin/sh", "sh", "-c", script, "launcher", options->server, "--stay", NULL);
    log_warning("cannot start %s: %s.", options->server, strerror(errno));
    _exit(127);
}

static void stop_servers(struct watch *watch)
{
    struct client *client = NULL;

    watch->stopping = true;
    if (try_instance(watch->settings, &client) == 0) {
        int error = client_stop(client, false, true);

        if (error)
            log_warning("%s", explanation(error));
        client_disconnect(client);
    } else if (watch->program == 0) {
        /* Servers that never became ready hold no data, so they can simply be ended. */
        kill(watch->launcher, SIGTERM);
        watch->kill_time = seconds_now() + LAUNCHER_GRACE_SECONDS;
    }
}

static void hear_owner(struct watch *watch)
{
    if (recv(watch->line, &watch->program, sizeof watch->program, 0) <= 0) {
        close(watch->line);
        watch->line = -1;
    }
}

/* Returns the launcher's status. */
static int supervise(struct watch *watch, int signals)
{
    int status = 0;

    while (waitpid(watch->launcher, &status, WNOHANG) == 0) {
        struct pollfd events[] = {{.fd = signals, .events = POLLIN}, {.fd = watch->line, .events = POLLIN}};
        struct signalfd_siginfo received = {.ssi_signo = SIGCHLD};
        bool orphaned = watch->line < 0 && watch->program != RELEASED;

        if (orphaned && !watch->stopping && !process_lives(watch->program))
            stop_servers(watch);
        if (watch->is_launcher_stuck || (watch->kill_time > 0 && seconds_now() > watch->kill_time))
            kill(watch->launcher, SIGKILL);
        if (poll(events, 2, orphaned || watch->stopping ? WATCH_MS : -1) <= 0)
            continue;
        if (events[1].revents)
            hear_owner(watch);
        if (events[0].revents && read(signals, &received, sizeof received) > 0 &&
            received.ssi_signo != SIGCHLD && !watch->stopping)
            stop_servers(watch);
    }
    return status;
}

static int become_supervisor(const struct supervisor_options *options, int line)
{
    static struct watch watch; /* A thread outlives this call. */
    struct stat log;
    pthread_t thread;
    sigset_t awaited;

    watch = (struct watch){.settings = options->settings, .line = line};
    setsid();
    dup2(options->output, STDOUT_FILENO);
    dup2(options->output, STDERR_FILENO);
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    /* Whoever reads the owner's pipes must not wait for the servers to close them. */
    close_all_but(line, options->lock);
    environment_disable();
    signal(SIGPIPE, SIG_IGN);
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGTERM);
    sigaddset(&awaited, SIGINT);
    sigaddset(&awaited, SIGHUP);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    /* Batch systems send these as warnings, to every process of the job. */
    signal(SIGUSR1, SIG_IGN);
    signal(SIGUSR2, SIG_IGN);

    int signals = signalfd(-1, &awaited, SFD_CLOEXEC);

    watch.launcher = signals < 0 ? -1 : launch(options);
    if (watch.launcher < 0) {
        log_warning("cannot start the servers: %s.", strerror(errno));
        return EXIT_FAILURE;
    }
    if (pthread_create(&thread, NULL, drain_before_time_limit, (void *)options->settings) != 0 ||
        (*options->launcher && pthread_create(&thread, NULL, end_launcher_after_servers, &watch) != 0))
        log_warning("cannot watch the job's time limit and the launcher: no more threads.");

    int status = supervise(&watch, signals);

    if (stat(options->log, &log) == 0 && log.st_size == 0)
        unlink(options->log);
    return status == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int supervisor_start(const struct supervisor_options *options, struct supervisor *supervisor)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return explain(-errno, "cannot start the servers: %s.", strerror(errno));
    signal(SIGCHLD, SIG_DFL);
    *supervisor = (struct supervisor){.pid = fork(), .line = ends[0]};
    if (supervisor->pid == 0)
        _exit(become_supervisor(options, ends[1]));

    int error = supervisor->pid < 0 ? explain(-errno, "cannot start the servers: %s.", strerror(errno)) : 0;

    close(ends[1]);
    if (error)
        close(ends[0]);
    return error;
}

void supervisor_serve(const struct supervisor *supervisor, pid_t program)
{
    send(supervisor->line, &program, sizeof program, MSG_NOSIGNAL);
}

void supervisor_release(struct supervisor *supervisor)
{
    supervisor_serve(supervisor, RELEASED);
    close(supervisor->line);
}

bool supervisor_has_failed(const struct supervisor *supervisor)
{
    siginfo_t end = {0};

    return waitid(P_PID, (id_t)supervisor->pid, &end, WEXITED | WNOHANG | WNOWAIT) == 0 && end.si_status != 0;
}

bool supervisor_finish(struct supervisor *supervisor)
{
    int status = -1;

    close(supervisor->line);
    while (waitpid(supervisor->pid, &status, 0) < 0 && errno == EINTR)
        continue;
    return status == 0;
}
