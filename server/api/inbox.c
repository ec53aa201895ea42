#include "server/api/inbox.h"

#include "server/api/private.h"
#include "server/runtime/calls.h"
#include "server/runtime/peers.h"
#include "store/control.h"

#include <fcntl.h>
#include <sys/mman.h>

_Static_assert(MAX_WRITERS *INBOX_TRAYS < FIRST_PARCEL_TAG, "every tray has an MPI tag");

struct inbox {
    char *memory;
    int fd;
};

static int make_inbox(struct session *session)
{
    int fd = memfd_create("univistor-inbox", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    char *memory = MAP_FAILED;

    if (fd < 0)
        return -errno;
    /* The process must not be able to shrink it under the server. */
    if (ftruncate(fd, INBOX_BYTES) == 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0)
        memory = mmap(NULL, INBOX_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) {
        int error = -errno;
        close(fd);
        return error;
    }
    session->inbox = must_copy(&(struct inbox){memory, fd}, sizeof(struct inbox));
    return 0;
}

int on_inbox(struct request *request, const struct inbox_message *message)
{
    struct session *session = request->session;
    int error = session->inbox ? 0 : make_inbox(session);

    (void)message;
    return !session->inbox ? error : reply_with_descriptor(request, session->inbox->fd);
}

void inbox_free(struct session *session)
{
    if (!session->inbox)
        return;
    munmap(session->inbox->memory, INBOX_BYTES);
    close(session->inbox->fd);
    free(session->inbox);
}

int inbox_fetch(struct request *request, const struct fetch_message *message)
{
    const struct session *session = request->session;
    struct fetch_message passed = *message;

    if (!session || !session->inbox || session->ring < 0 || message->tray > INBOX_TRAYS)
        return -EINVAL;
    passed.tray = (uint16_t)(session->ring * INBOX_TRAYS + message->tray);
    int error = peer_call(request->server, (int)message->server,
                          (struct peer_message){MESSAGE_fetch, &passed, request->tail, request->tail_length},
                          &request->reply);
    if (!error)
        peer_receive_shipment(request->server, (int)message->server, passed.tray, request->reply,
                              session->inbox->memory + (message->tray - 1) * TRAY_BYTES, TRAY_BYTES);
    return error;
}
