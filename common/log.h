/* What UniviStor says to its user. Thread-safe. */
#pragma once

#include "common/error.h"

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

#define EXPLANATION_MAX 5120

/* Prints "univistor: ", the text and a newline to standard error, in one write. Keeps errno. */
void log_warning(const char *format, ...) PRINTF_LIKE(1);

/* Remembers, for this thread, why a call fails and what to do about it. Returns `error`.
 * An argument may be the last explanation. */
int explain(int error, const char *format, ...) PRINTF_LIKE(2);

/* Takes the text that this thread last gave to `explain` for `error`, or else `error_text`'s.
 * It lasts until the thread's next `explain`. */
const char *explanation(int error);

/* Carries an error and its explanation past a clean-up, which may explain errors of its own. */
struct held_error {
    int error;
    char text[EXPLANATION_MAX];
};

void error_hold(struct held_error *held, int error);
int error_restore(const struct held_error *held);
