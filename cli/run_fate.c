#include "cli/run_fate.h"

#include "common/abandoned.h"
#include "common/error.h"
#include "recovery/board.h"
#include "recovery/leftovers.h"
#include "recovery/liveness.h"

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
    const int liveness = liveness_of(&board);

    if (liveness == LIVENESS_ALIVE || liveness == LIVENESS_DEAD)
        return liveness == LIVENESS_ALIVE ? RUN_LIVES : RUN_IS_DEAD;
    if (liveness == -ENOENT && run_is_abandoned(settings->state_dir, run))
        return RUN_IS_DEAD;
    const enum run_fate here = fate_on_this_node(settings, run);
    return here == RUN_IS_ABSENT && liveness != -ENOENT ? RUN_IS_UNKNOWN : here;
}
