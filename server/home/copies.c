#include "server/home/copies.h"

#include "server/home/file.h"
#include "server/home/flushing.h"

#include <stdio.h>

bool home_is_copied(const struct home_file *file)
{
    return file->wants_copy && (file->mode == FLUSH_ASYNC || file->mode == FLUSH_MANUAL);
}

static void tell_why(const struct home_file *file, int refusal, struct request *request)
{
    char text[EXPLANATION_MAX];
    const int length = snprintf(
        text, sizeof text, "%s has one copy, since %s. So its writer waits for the disk.%s", file->path,
        error_text(refusal), refusal == -ERR_NO_COPY ? " Raise UNIVISTOR_DRAM_SIZE, or add a tier." : "");

    reply_with(request, text, min_u64((uint64_t)length, sizeof text - 1));
}

int home_secure(struct home_file *file, bool insists, struct request *request)
{
    if (!home_is_marked(file) || file->mode == FLUSH_OFF || !(insists || home_is_copied(file)))
        return 0;
    const size_t count = file->member_count;
    uint16_t *members = must_copy(file->members, count * sizeof *members);

    home_unlock(file);
    const int refusal = reports_merge(home_order_each(file, members, count, ORDER_TO(secure)), count).status;
    mutex_lock(&file->mutex);
    free(members);
    if (!refusal || !insists || !home_is_marked(file) || home_is_forsaken(file))
        return 0;
    file->server->homes->uncopied++;
    tell_why(file, refusal, request);
    return home_flush_and_wait(file);
}
