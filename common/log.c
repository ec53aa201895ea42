#include "common/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

static _Thread_local struct {
    int error;
    char text[EXPLANATION_MAX];
} last;

void log_warning(const char *format, ...)
{
    int saved = errno;
    char text[EXPLANATION_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    /* This may run in a signal handler, so it avoids stdio, which allocates. */
    const struct iovec parts[] = {{"univistor: ", strlen("univistor: ")}, {text, strlen(text)}, {"\n", 1}};
    TEMP_FAILURE_RETRY(writev(STDERR_FILENO, parts, sizeof parts / sizeof *parts));
    errno = saved;
}

int explain(int error, const char *format, ...)
{
    char text[EXPLANATION_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(last.text, text, strlen(text) + 1);
    last.error = error;
    return error;
}

const char *explanation(int error)
{
    if (last.error != error)
        return error_text(error);
    last.error = 0;
    return last.text;
}

void error_hold(struct held_error *held, int error)
{
    held->error = error;
    snprintf(held->text, sizeof held->text, "%s", explanation(error));
}

int error_restore(const struct held_error *held)
{
    return explain(held->error, "%s", held->text);
}
