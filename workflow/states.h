/* The states of a file in a workflow, and what moves it from one to the next. */
#pragma once

enum workflow_state {
    STATE_UNUSED, /* No program has opened it yet. */
    STATE_WRITING,
    STATE_WRITE_DONE,
    STATE_READING,
    STATE_READ_DONE,
    STATE_FLUSHING,
    STATE_FLUSH_DONE,
    STATE_COUNT,

    /* Two answers of `state_after` that are not states. */
    MUST_WAIT,
    CANNOT_HAPPEN,
};

enum workflow_event {
    WRITER_OPENS,
    LAST_WRITER_CLOSES,
    READER_OPENS,
    LAST_READER_CLOSES,
    DISK_FALLS_BEHIND, /* The file was changed, or its flush failed. */
    FLUSH_STARTS,
    FLUSH_ENDS,
    EVENT_COUNT
};

/* WRITER_OPENS and READER_OPENS stand for an open by a program that does not have the file open yet. */
enum workflow_state state_after(enum workflow_state state, enum workflow_event event);

const char *state_name(enum workflow_state state);
