#include "workflow/states.h"

#define UNUSED STATE_UNUSED
#define WRITING STATE_WRITING
#define W_DONE STATE_WRITE_DONE
#define READING STATE_READING
#define R_DONE STATE_READ_DONE
#define FLUSHING STATE_FLUSHING
#define F_DONE STATE_FLUSH_DONE
#define WAIT MUST_WAIT
#define NEVER CANNOT_HAPPEN

/* A writer need not wait for a flush: its bytes go to fresh log space under newer stamps, and the file stays
 * marked until a later flush has them too. */
/* clang-format off */
static const enum workflow_state transitions[STATE_COUNT][EVENT_COUNT] = {
    /*            writer   writer  reader   reader  disk     flush     flush
     *            opens    closes  opens    closes  behind   starts    ends */
    [UNUSED]   = {WRITING, NEVER,  READING, NEVER,  UNUSED,  FLUSHING, F_DONE},
    [WRITING]  = {WAIT,    W_DONE, WAIT,    NEVER,  WRITING, WRITING,  WRITING},
    [W_DONE]   = {WRITING, NEVER,  READING, NEVER,  W_DONE,  FLUSHING, F_DONE},
    [READING]  = {WAIT,    NEVER,  READING, R_DONE, READING, READING,  READING},
    [R_DONE]   = {WRITING, NEVER,  READING, NEVER,  R_DONE,  FLUSHING, F_DONE},
    [FLUSHING] = {WRITING, NEVER,  READING, NEVER,  W_DONE,  FLUSHING, F_DONE},
    [F_DONE]   = {WRITING, NEVER,  READING, NEVER,  W_DONE,  FLUSHING, F_DONE},
};
/* clang-format on */

static const char *const names[STATE_COUNT] = {
    [UNUSED] = "UNUSED",    [WRITING] = "WRITING",   [W_DONE] = "WRITE_DONE", [READING] = "READING",
    [R_DONE] = "READ_DONE", [FLUSHING] = "FLUSHING", [F_DONE] = "FLUSH_DONE",
};

enum workflow_state state_after(enum workflow_state state, enum workflow_event event)
{
    return transitions[state][event];
}

const char *state_name(enum workflow_state state)
{
    return names[state];
}
