#include "cli/recover.h"

#include "cli/batch_system.h"
#include "cli/command.h"
#include "cli/environment.h"
#include "cli/progress.h"
#include "client/client.h"
#include "common/clock.h"
#include "common/direct_calls.h"
#include "common/fatal.h"
#include "common/mark.h"
#include "recovery/find_runs.h"
#include "recovery/recovery.h"
#include "recovery/silence.h"

#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#define SIDE_BY_SIDE 32
#define POLL_SECONDS 0.005

/* This is set once a launch on named hosts has succeeded. From then on the user's launcher, which may hang
 * for a lost host or leave one out, is not used. */
static bool names_work;

/* Has each of `hosts` take the step. */
static pid_t launch_step(const struct settings *settings, const char *hosts, const struct errand *errand)
{
    char self[PATH_MAX];
    char name[32];
    char *launcher;
    char *script;
    int input[2];
    pid_t pid = fork();

    if (pid != 0)
        return pid;
    snprintf(name, sizeof name, "%016" PRIx64, errand->run);
    environment_disable();
    environment_leave_job_step();
    /* An input that never ends: mpirun dies of SIGPIPE if it passes the end on to a step that has exited. */
    if (pipe(input) == 0)
        dup2(input[0], STDIN_FILENO);
    if (realpath("/proc/self/exe", self) && batch_launcher(settings, hosts, &launcher) == 0 &&
        asprintf(&script, "exec env %s \"$@\"", launcher) >= 0)
        execl("/bin/sh", "sh", "-c", script, "launcher", self, "recover", "--step", name, "--state-dir",
              settings->state_dir, errand->lost_hosts ? "--lost" : NULL, errand->lost_hosts, NULL);
    _exit(EXIT_FAILURE);
}

/* Waits for the process, kills it at the deadline, and returns whether it succeeded. A deadline of 0 means no
 * limit. */
static bool ends_well(pid_t pid, double deadline)
{
    int status = -1;

    while (pid > 0 && waitpid(pid, &status, deadline > 0 ? WNOHANG : 0) == 0) {
        if (seconds_now() > deadline)
            kill(pid, SIGKILL);
        sleep_seconds(POLL_SECONDS);
    }
    return status == 0;
}

static double deadline_of(const struct errand *errand)
{
    return errand->patience > 0 ? seconds_now() + errand->patience : 0;
}

static bool step_on_all(const struct settings *settings, const struct errand *errand)
{
    return ends_well(launch_step(settings, errand->hosts, errand), deadline_of(errand));
}

/* Makes one launch for each host, so that a dead host holds no other up. Returns the hosts where the step
 * fails, or NULL if there are none. */
static char *step_on_each(struct settings settings, struct errand errand, bool names_itself)
{
    char *hosts = must_have(strdup(errand.hosts));
    char *failed = NULL;

    settings.launcher[0] = '\0';
    for (char *rest = hosts; rest;) {
        const char *names[SIDE_BY_SIDE];
        pid_t launched[SIDE_BY_SIDE];
        size_t count = 0;

        for (; rest && count < SIDE_BY_SIDE; count++) {
            names[count] = strsep(&rest, ",");
            errand.lost_hosts = names_itself ? names[count] : errand.lost_hosts;
            launched[count] = launch_step(&settings, names[count], &errand);
        }
        const double deadline = deadline_of(&errand);
        for (size_t i = 0; i < count; i++) {
            if (!ends_well(launched[i], deadline))
                hosts_add(&failed, names[i]);
        }
    }
    free(hosts);
    return failed;
}

static char *try_each(const struct settings *settings, const struct errand *errand)
{
    signal(SIGCHLD, SIG_DFL);
    char *failed = step_on_each(*settings, *errand, true);

    names_work |= !failed || strcmp(failed, errand->hosts) != 0;
    return failed;
}

static bool step_on_named_hosts(struct settings settings, const struct errand *errand)
{
    settings.launcher[0] = '\0';
    if (step_on_all(&settings, errand))
        return true;
    if (!strchr(errand->hosts, ','))
        return false;
    char *failed = step_on_each(settings, *errand, false);
    const bool is_well = !failed;
    free(failed);
    return is_well;
}

/* The user's launcher cannot be told which hosts to leave out. */
static void step_elsewhere(const struct settings *settings, const struct errand *errand)
{
    const bool has_launcher = settings->launcher[0] && !names_work;

    signal(SIGCHLD, SIG_DFL);
    if (has_launcher && errand->loss != LOSS_KNOWN &&
        (step_on_all(settings, errand) || errand->loss == LOSS_UNKNOWN))
        return;
    names_work |= step_on_named_hosts(*settings, errand);
    if (!names_work && has_launcher && errand->lost_hosts)
        step_on_all(settings, errand);
}

static bool call_roll(const char *folder)
{
    return client_call_roll(folder) != 0;
}

bool recover_own_node(const struct settings *settings, bool gives_up_silent_hosts)
{
    return recover_runs(&(struct recovery_terms){settings, stderr, NULL, step_elsewhere, call_roll,
                                                 gives_up_silent_hosts, NULL},
                        false);
}

static int take_one_step(struct recovery_terms terms, const char *name)
{
    terms.out = NULL;
    const int error = recover_step(&terms, strtoull(name, NULL, 16));

    return error ? fail(error) : EXIT_SUCCESS;
}

/* If the search for runs fails, the run counts as known. */
static bool run_is_known(const struct settings *settings, uint64_t run)
{
    struct found_run *runs;
    size_t count;
    bool known = recovery_find_runs(settings, &runs, &count) != 0;

    for (size_t i = 0; i < count; i++)
        known |= runs[i].run == run;
    free(runs);
    return known;
}

static int accept_file(const struct settings *settings, const char *path)
{
    struct mark mark;
    int fd = direct_open(AT_FDCWD, path, O_PATH, 0);
    enum flaw flaw = FLAW_NONE;
    const bool is_folder = folder_mark_read(path, &mark) == 0;
    int error = is_folder ? 0 : fd < 0 ? fd : mark_read_with_flaw(fd, &mark, &flaw);

    /* No run will come back for a flaw, so it does not matter whether the one that left it lives. */
    if (flaw != FLAW_NONE)
        error = 0;
    if (!error && flaw == FLAW_NONE && run_is_known(settings, mark.run))
        error = mark_refuse(path, &mark, NULL);
    else if (error != -ENODATA &&
             (error || (error = is_folder ? folder_mark_remove(path) : mark_remove(fd, NULL)) != 0))
        explain(error, "cannot take the mark off %s: %s.", path, error_text(error));
    if (fd >= 0)
        close(fd);
    return error && error != -ENODATA ? fail(error) : EXIT_SUCCESS;
}

static int run_recover(struct invocation *invocation)
{
    const struct recovery_terms terms = {&invocation->settings,
                                         stdout,
                                         flag_value(invocation, "lost"),
                                         step_elsewhere,
                                         call_roll,
                                         false,
                                         try_each};
    int status = EXIT_SUCCESS;

    if (flag_given(invocation, "accept") != (invocation->count > 0))
        return usage_error(invocation, "give paths with --accept, and only then.");
    if (flag_given(invocation, "step"))
        return take_one_step(terms, flag_value(invocation, "step"));
    for (char **path = invocation->arguments; *path; path++)
        status |= accept_file(terms.settings, *path);
    return invocation->count > 0 ? status : !recover_runs(&terms, true);
}

const struct command recover_command = {
    .name = "recover",
    .usage = "[--accept PATH...]",
    .summary = "Finish the files that dead servers left",
    .details = "It reaches the other nodes of a dead instance through the launcher, names each file that it "
               "finished, "
               "and fails if one did not arrive whole. It is safe to kill it and to run it again, and it "
               "leaves running "
               "instances alone, unless their servers wait for a host that --lost names. `start` and `run` "
               "do the same first, for instances that had a server on "
               "their node.",
    .flags = {{"lost", "HOSTS",
               "Give up what these hosts held, unless they answer; patterns, with commas between", 0},
              {"accept", NULL,
               "Take the marks off files that can never be finished, and use them as they are", 0},
              {"step", "RUN", "Used on the other nodes", 0}},
    .most_arguments = ANY_NUMBER,
    .run = run_recover,
};
