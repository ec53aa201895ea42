#include "cli/bypassed.h"
#include "cli/command.h"
#include "cli/connection.h"
#include "cli/environment.h"
#include "cli/flush_meter.h"
#include "cli/installation.h"
#include "cli/progress.h"
#include "cli/run_fate.h"
#include "cli/run_recovery.h"
#include "cli/run_report.h"
#include "cli/servers.h"
#include "cli/status.h"
#include "common/instance.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127
#define EXIT_BY_SIGNAL 128

static const int forwarded[] = {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};

static void take_own_name(struct settings *settings)
{
    setting_TEXT name;
    bool in_batch_job = strcmp(settings->instance, "default") != 0;

    /* Marks outlive a process, whose id may be used again, so the time is part of the name too. */
    snprintf(name, sizeof name, "%.32s-%d-%04x", in_batch_job ? settings->instance : "run", (int)getpid(),
             (unsigned)time(NULL) & 0xffff);
    memcpy(settings->instance, name, sizeof name);
}

/* Runs that share an instance each hold a shared lock on its folder, so that the one that started the servers
 * can wait for the others. Returns the descriptor, or -1. */
static int lock_instance(const struct settings *settings, int how)
{
    char folder[PATH_MAX];
    int fd = instance_folder(settings, false, folder) ? -1 : open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0 || flock(fd, how | LOCK_NB) == 0)
        return fd;
    if (how == LOCK_EX)
        log_warning("waiting for the other runs that use instance '%s'.", settings->instance);
    flock(fd, how);
    return fd;
}

static int join_or_start(const struct settings *settings, struct servers *servers)
{
    for (;;) {
        int error = servers_start(settings, false, servers);

        if (error || servers->started)
            return error;

        /* The lock is held until this process exits. The servers may have stopped during the wait for it. */
        int lock = lock_instance(settings, LOCK_SH);

        client_disconnect(servers->client);
        error = try_instance(settings, &servers->client);
        if (error != -ECONNREFUSED)
            return error;
        close(lock);
    }
}

static void become_program(char **words, const sigset_t *mask)
{
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(words[0], words);
    log_warning("cannot run %s: %s.", words[0], strerror(errno));
    _exit(errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE);
}

/* Returns the program's status as a shell would. The forwarded signals stay blocked. */
static int run_program(const struct settings *settings, char **words, const struct servers *servers,
                       pid_t *recovery)
{
    sigset_t awaited;
    sigset_t before;
    int status = 0;

    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    for (size_t i = 0; i < sizeof forwarded / sizeof *forwarded; i++)
        sigaddset(&awaited, forwarded[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &awaited, &before);

    pid_t pid = fork();

    if (pid == 0)
        become_program(words, &before);
    if (pid < 0)
        return fail(explain(-errno, "cannot run %s: %s.", words[0], strerror(errno)));
    if (servers->started)
        supervisor_serve(&servers->supervisor, pid);
    for (double due = 0; waitpid(pid, &status, WNOHANG) == 0;) {
        const struct timespec second = {.tv_sec = 1};
        siginfo_t received;
        int number = sigtimedwait(&awaited, &received, due > 0 && *recovery == 0 ? &second : NULL);

        /* The terminal sends Ctrl-C to the program itself, and mpirun kills the job at a second one.
         */
        if (number > 0 && number != SIGCHLD && (received.si_code != SI_KERNEL || number == SIGHUP))
            kill(pid, number);
        if (number == SIGCHLD && servers->started && due == 0)
            due = run_recovery_due(settings, client_run(servers->client), &servers->supervisor);
        if (due > 0 && seconds_now() >= due && *recovery == 0)
            *recovery = run_recovery_start(settings, pid);
    }
    return WIFSIGNALED(status) ? EXIT_BY_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
}

static void on_interrupt(int number, siginfo_t *received, void *context)
{
    static const char words[] = "\nunivistor: the servers finish the flush in the background.\n";

    (void)context;
    if (received->si_code != SI_KERNEL)
        return;

    ssize_t written = write(STDERR_FILENO, words, sizeof words - 1);

    (void)written;
    _exit(EXIT_BY_SIGNAL + number);
}

/* A batch job must not end before its flush, but a person may stop waiting for it. */
static void allow_only_keyboard_interrupt(void)
{
    struct sigaction action = {.sa_sigaction = on_interrupt, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigset_t interrupt;

    signal(SIGPIPE, SIG_IGN);
    signal(SIGINT, SIG_IGN); /* This drops a pending SIGINT, which was meant for the program. */
    sigaction(SIGINT, &action, NULL);
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
}

static int flush_and_summarize(const struct invocation *invocation, const struct servers *servers)
{
    const struct settings *settings = &invocation->settings;
    double began = seconds_now();
    struct flush_meter meter;
    json_t *status;

    flush_meter_start(&meter, settings);

    int error = client_flush_all(servers->client, servers->started);

    flush_meter_stop(&meter);
    /* Whoever started the servers may have stopped them, and that flushes all. */
    if (error && !servers->started)
        return client_has_lost_server(servers->client) &&
                       run_fate(settings, client_run(servers->client)) == RUN_IS_ABSENT
                   ? 0
                   : error;
    if (fetch_status(servers->client, false, &status) == 0) {
        if (!flag_given(invocation, "quiet")) {
            print_run_summary(settings, status, seconds_now() - began);
            print_bypassed(client_settings(servers->client), status);
        }
        warn_if_disk_fell_behind(status);
        json_decref(status);
    }
    return 0;
}

/* The stop tries a failed flush once more, and reports it. */
static int finish_own_servers(const struct invocation *invocation, struct servers *servers,
                              struct run_report *report)
{
    const struct settings *settings = &invocation->settings;

    lock_instance(settings, LOCK_EX);
    flush_and_summarize(invocation, servers);
    run_report_stop_sampling(report);

    int error = servers_stop(settings, servers->client, false, true);
    bool ended_well = supervisor_finish(&servers->supervisor);

    /* The servers may have been stopped already, by the job itself or by the batch system's SIGTERM. */
    if (!error || (ended_well && error == -EIO))
        return 0;
    if (client_has_lost_server(servers->client)) {
        run_report_note_recovery(report);
        return run_recovery_now(settings);
    }
    if (error == -ERR_DIVERTED || error == -ERR_PROGRAM_FAILED)
        return error;
    return explain(error,
                   "%s\n           The servers have stopped. `univistor recover` flushes what they held.",
                   explanation(error));
}

static int run_run(struct invocation *invocation)
{
    struct settings *settings = &invocation->settings;
    const char *report_path = flag_value(invocation, "report");
    struct run_report *report = NULL;
    struct servers servers;
    char library[PATH_MAX];

    if (settings->source.instance == SOURCE_DEFAULT)
        take_own_name(settings);

    int error = find_preload(settings, library);

    if (!error && report_path)
        error = run_report_open(report_path, &report);
    if (!error)
        error = join_or_start(settings, &servers);
    if (error)
        return fail(error);
    error = environment_enable(settings, "run");
    run_report_begin(report, client_settings(servers.client));

    pid_t recovery = 0;
    int status = error ? fail(error) : run_program(settings, invocation->arguments, &servers, &recovery);

    allow_only_keyboard_interrupt();
    run_report_note_program_end(report, status);
    if (recovery)
        run_report_note_recovery(report);
    error = recovery          ? run_recovery_finish(settings, client_run(servers.client), recovery)
            : servers.started ? finish_own_servers(invocation, &servers, report)
                              : flush_and_summarize(invocation, &servers);
    struct held_error failure;
    error_hold(&failure, error);
    if (error)
        fail(error_restore(&failure));
    const int unreported = run_report_finish(report, invocation->arguments, error ? failure.text : NULL);
    if (unreported)
        fail(unreported);
    client_disconnect(servers.client);
    return (error || unreported) && status == EXIT_SUCCESS ? EXIT_FAILURE : status;
}

const struct command run_command = {
    .name = "run",
    .usage = "-- COMMAND...",
    .summary = "Start the servers, run a command through the cache, flush, and stop",
    .details =
        "Exits with the command's status, or with 1 if that is 0 and a flush failed. It flushes even if "
        "the command crashed, and passes SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1 and SIGUSR2 on to it.\n"
        "Unless you name an instance, each run has one of its own. If the named one is running already, "
        "the run uses it, waits for its flushes, and leaves it running.",
    .flags = {{"quiet", NULL, "Print no summary, but still warn of a disk that fell behind", 'q'},
              {"report", "FILE", "Write an HTML page with the run's timeline, and what to change", 0}},
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .wraps_program = true,
    .run = run_run,
};
