#include "server/runtime/complaints.h"

#include <stdio.h>
#include <string.h>

#define MOST_NAMED 8

void complain(struct complaints *complaints, int error)
{
    const size_t length = strlen(complaints->text);

    if (!error)
        return;
    /* A diverted file has arrived somewhere. One that has not matters more to the caller. */
    if (!complaints->error || complaints->error == -ERR_DIVERTED)
        complaints->error = error;
    if (complaints->count++ < MOST_NAMED)
        snprintf(complaints->text + length, sizeof complaints->text - length, "%s%s",
                 length ? "\nunivistor: " : "", explanation(error));
}

int complaints_result(const struct complaints *complaints)
{
    if (complaints->count > MOST_NAMED)
        return explain(complaints->error, "%s\nunivistor: and more: see `univistor status`.",
                       complaints->text);
    return complaints->error ? explain(complaints->error, "%s", complaints->text) : 0;
}
