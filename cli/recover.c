#include "cli/recover.h"

#include "cli/batch_system.h"
#include "cli/command.h"
#include "cli/environment.h"
#include "cli/progress.h"
#include "common/clock.h"
#include "common/direct_calls.h"
#include "common/mark.h"
#include "recovery/find_runs.h"
#include "recovery/recovery.h"
#include "recovery/step.h"

#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#define SIDE_BY_SIDE 32
#define POLL_SECONDS 0.005

/* Has each of `hosts` take one step. */
static pid_t launch_step(const struct settings *settings, const char *hosts, uint64_t run)
{
    char self[PATH_MAX];
    char name[32];
    char *launcher;
    char *script;
    int input[2];
    pid_t pid = fork();

    if (pid != 0)
        return pid;
    snprintf(name, sizeof name, "%016" PRIx64, run);
    environment_disable();
    environment_leave_job_step();
    /* An input that never ends: mpirun dies of SIGPIPE if it passes the end on to a step that has exited. */
    if (pipe(input) == 0)
        dup2(input[0], STDIN_FILENO);
    if (realpath("/proc/self/exe", self) && batch_launcher(settings, hosts, &launcher) == 0 &&
        asprintf(&script, "exec env %s \"$@\"", launcher) >= 0)
        execl("/bin/sh", "sh", "-c", script, "launcher", self, "recover", "--step", name, "--state-dir",
              settings->state_dir, NULL);
    _exit(EXIT_FAILURE);
}

/* With a deadline of 0, however long it takes. */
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

/* All at once; and if that fails one by one, so that a dead node holds no other up. */
static void step_elsewhere(const struct settings *settings, const char *all, uint64_t run, bool is_quick)
{
    const double patience = is_quick ? settings->start_timeout : 0;
    char *position = NULL;

    signal(SIGCHLD, SIG_DFL);
    if (ends_well(launch_step(settings, all, run), patience > 0 ? seconds_now() + patience : 0) ||
        !strchr(all, ',') || settings->launcher[0])
        return;
    char *hosts = strdup(all);
    for (char *host = hosts ? strtok_r(hosts, ",", &position) : NULL; host;) {
        pid_t launched[SIDE_BY_SIDE];
        size_t count = 0;

        for (; host && count < SIDE_BY_SIDE; host = strtok_r(NULL, ",", &position))
            launched[count++] = launch_step(settings, host, run);
        for (double deadline = patience > 0 ? seconds_now() + patience : 0; count > 0;)
            ends_well(launched[--count], deadline);
    }
    free(hosts);
}

bool recover_own_node(const struct settings *settings, FILE *out)
{
    return recover_runs(&(struct recovery_terms){settings, out, NULL, step_elsewhere}, false);
}

static int take_one_step(const struct invocation *invocation, const char *name)
{
    const struct step_terms terms = {.settings = &invocation->settings};
    struct step_result result;
    int error = recovery_step(&terms, strtoull(name, NULL, 16), &result);

    free(result.waiting_for);
    return error ? fail(error) : EXIT_SUCCESS;
}

/* In doubt, it is. */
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
    int error = fd < 0 ? fd : mark_read_with_flaw(fd, &mark, &flaw);

    /* No run will come back for a flaw, so it does not matter whether the one that left it lives. */
    if (flaw != FLAW_NONE)
        error = 0;
    if (!error && flaw == FLAW_NONE && run_is_known(settings, mark.run))
        error = mark_refuse(path, &mark, NULL);
    else if (error != -ENODATA && (error || (error = mark_remove(fd, NULL)) != 0))
        explain(error, "cannot take the mark off %s: %s.", path, error_text(error));
    if (fd >= 0)
        close(fd);
    return error && error != -ENODATA ? fail(error) : EXIT_SUCCESS;
}

static int run_recover(struct invocation *invocation)
{
    const struct recovery_terms terms = {&invocation->settings, stdout, flag_value(invocation, "lost"),
                                         step_elsewhere};
    int status = EXIT_SUCCESS;

    if (flag_given(invocation, "accept") != (invocation->count > 0))
        return usage_error(invocation, "give paths with --accept, and only then.");
    if (flag_given(invocation, "step"))
        return take_one_step(invocation, flag_value(invocation, "step"));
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
               "instances alone. `start` and `run` do the same first, for instances that had a server on "
               "their node.",
    .flags = {{"lost", "HOSTS", "Give up what these hosts held; shell patterns, with commas between", 0},
              {"accept", NULL,
               "Take the marks off files that can never be finished, and use them as they are", 0},
              {"step", "RUN", "Used on the other nodes", 0}},
    .most_arguments = ANY_NUMBER,
    .run = run_recover,
};
