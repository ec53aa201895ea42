#include "server/api/departure.h"

#include "common/clock.h"
#include "server/api/private.h"
#include "server/api/sessions.h"
#include "server/deferred/deferral.h"
#include "server/runtime/calls.h"
#include "server/runtime/complaints.h"

void departure_note_file(struct session *session, uint64_t file)
{
    if (session->awaited_count == 0 || session->awaited[session->awaited_count - 1] != file)
        APPEND(session->awaited, session->awaited_count, file);
}

static int await_files(struct session *session, double patience)
{
    const double deadline = seconds_now() + patience;
    struct complaints complaints = {0};

    for (size_t i = 0; i < session->awaited_count; i++) {
        const uint64_t file = session->awaited[i];
        const double left = deadline - seconds_now();
        const int error =
            left < 0 ? -ERR_WOULD_WAIT
                     : peer_call(session->server, file_home(file), TO_PEER(await_file, file, left), NULL);

        if (error == -ERR_WOULD_WAIT) {
            complaints_result(&complaints);
            return error;
        }
        complain(&complaints, error);
        if (error == -ERR_STALLED)
            break;
    }
    const int error = complaints.error == -ERR_STALLED
                          ? 0
                          : deferral_await(session->server, session, deadline - seconds_now());
    if (error == -ERR_WOULD_WAIT)
        return error;
    complain(&complaints, error);
    return complaints_result(&complaints);
}

int on_depart(struct request *request, const struct depart_message *message)
{
    struct session *session = request->session;

    session->has_departed = true;
    session->closes |= message->closes;
    if (!message->waits)
        return 0;
    const int error = await_files(session, message->patience);
    /* One process of a job on each node says that it waits. */
    return error == -ERR_WOULD_WAIT && !sessions_may_tell(session) ? await_files(session, INFINITY) : error;
}
