#include "preload/interpose.h"

#include "preload/capture/partner.h"

#include "preload/capture/opening.h"
#include "preload/capture/process.h"
#include "preload/capture/service.h"
#include "preload/capture/streams.h"
#include "preload/settings.h"
#include "protocol/wire.h"

static int own_client(struct client **client)
{
    const int error = table_is_ours() ? process_client(client) : -ERR_IN_USE;

    return error ?: client_is_interrupted(*client) ? -ERR_IN_USE : 0;
}

static bool is_captured(int fd)
{
    return table_peek(fd) != NULL;
}

static long call_draft(int fd, struct draft_terms terms, struct draft_status *status)
{
    struct service service;

    if (!descriptor_is_draft(fd) || !service_begin(fd, &service))
        return PASSED;
    struct client_file *file = service.description->file;
    const int error =
        terms.action == DRAFT_LEAVE ? client_make_real(file) : client_draft_call(file, terms, status);
    const long result = service_end(&service, error == -ERR_MADE_REAL ? 0 : error, "being made real");
    return error == -ERR_MADE_REAL ? PASSED : result;
}

const struct capture_partner *univistor_capture_partner(unsigned wire_version)
{
    static const struct capture_partner partner = {preload_settings,  process_is_exempt, own_client,
                                                   capture_draft,     stream_flags,      stream_for_new,
                                                   capture_all_opens, is_captured,       call_draft};

    return wire_version == WIRE_VERSION ? &partner : NULL;
}
