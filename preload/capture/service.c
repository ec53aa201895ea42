#include "preload/interpose.h"

#include "preload/capture/service.h"

#include <pthread.h>

bool service_begin_slowly(int fd, struct service *service)
{
    struct description *description = description_take(fd);

    if (!description || description->is_demoted) {
        description_drop(description);
        return false;
    }
    service->description = description;
    service->saved_errno = errno;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &service->cancel_state);
    service->is_interrupted = client_is_interrupted(description->client);
    return true;
}

long service_end(struct service *service, long result, const char *call)
{
    struct description *description = service->description;
    int error = result < 0 ? (int)result : 0;

    /* A program may outlive servers that have stopped in order. */
    if (error == -ERR_DEMOTED || (error == -EIO && !client_is_live(description->client))) {
        error = description_demote(description, service->is_interrupted                ? "a signal handler"
                                                : client_is_demoted(description->file) ? NULL
                                                                                       : call);
        result = PASSED;
    }
    if (error)
        description_warn(description, error);
    if (description->has_stand_in)
        description_drop_stand_in(description);
    description_drop(description);
    pthread_setcancelstate(service->cancel_state, NULL);
    errno = service->saved_errno;
    return error ? fail_with(error) : result;
}
