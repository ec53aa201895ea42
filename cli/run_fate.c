#include "cli/run_fate.h"

#include "common/abandoned.h"
#include "common/error.h"
#include "recovery/board.h"
#include "recovery/leftovers.h"

#include <sys/file.h>
#include <unistd.h>

static enum run_fate fate_on_this_node(const struct settings *settings, uint64_t run)
{
    struct leftovers leftovers = {0};
    enum run_fate fate = RUN_IS_ABSENT;

    leftovers_add_run_dir(&leftovers, settings->run_dir);
    for (size_t i = 0; i < leftovers.count && fate != RUN_LIVES; i++) {
        if (leftovers.all[i].run == run)
            fate = leftover_is_alive(&leftovers.all[i]) ? RUN_LIVES : RUN_IS_DEAD;
    }
    leftovers_free(&leftovers);
    return fate;
}

enum run_fate run_fate(const struct settings *settings, uint64_t run)
{
    const struct board board = board_of(settings->state_dir, run);
    const int lock = board_lock(&board, true);

    if (lock == -ERR_IN_USE)
        return RUN_LIVES;
    if (lock == -ENOENT || lock == -ENOTDIR)
        return run_is_abandoned(settings->state_dir, run) ? RUN_IS_DEAD : fate_on_this_node(settings, run);
    if (lock < 0)
        return RUN_IS_UNKNOWN;

    /* `board_lock` also succeeds on a file system that has no locks. */
    const bool is_ours = flock(lock, LOCK_SH | LOCK_NB) == 0;

    close(lock);
    return is_ours ? RUN_IS_DEAD : RUN_IS_UNKNOWN;
}
