#include "cli/run_recovery.h"

#include "cli/recover.h"
#include "cli/run_fate.h"
#include "common/clock.h"
#include "common/log.h"
#include "recovery/board.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROGRAM_GRACE_SECONDS 3

static int not_all_arrived(void)
{
    return explain(-EIO, "not all files arrived.");
}

int run_recovery_now(const struct settings *settings)
{
    log_warning("the servers died. Recovering what they held.");
    return recover_own_node(settings, true) ? 0 : not_all_arrived();
}

static bool has_posting(const struct settings *settings, uint64_t run, enum posting kind)
{
    const struct board board = board_of(settings->state_dir, run);

    return board_has(&board, kind, 0) == 1;
}

/* Most programs fail at once. One that waits for ranks on a lost node may never end, and the servers do not
 * always get to say that a node is lost: MPI may abort them first. */
double run_recovery_due(const struct settings *settings, uint64_t run, const struct supervisor *supervisor)
{
    if (process_lives(supervisor->pid))
        return 0;
    if (has_posting(settings, run, POSTING_SILENT))
        return seconds_now();
    return supervisor_has_failed(supervisor) ? seconds_now() + PROGRAM_GRACE_SECONDS : 0;
}

pid_t run_recovery_start(const struct settings *settings, pid_t program)
{
    const pid_t pid = fork();

    if (pid != 0)
        return pid < 0 ? 0 : pid;
    const int error = run_recovery_now(settings);
    /* The program may have lost no rank, or be a script that restarts them, so it is not for us to end it. */
    if (process_lives(program))
        log_warning("the recovery is over. The program (pid %d) still runs, now without the cache.\n"
                    "           If it only waits for ranks on a lost node, end it.",
                    (int)program);
    _exit(error ? EXIT_FAILURE : EXIT_SUCCESS);
}

int run_recovery_finish(const struct settings *settings, uint64_t run, pid_t recovery)
{
    const bool was_earlier = !process_lives(recovery);
    int status = -1;

    while (waitpid(recovery, &status, 0) < 0 && errno == EINTR)
        continue;
    /* What stood in its way while the program ran may be gone by now. */
    if (status != 0 && was_earlier && !has_posting(settings, run, POSTING_FINISHED) &&
        run_fate(settings, run) == RUN_IS_DEAD)
        return run_recovery_now(settings);
    return status == 0 ? 0 : not_all_arrived();
}
