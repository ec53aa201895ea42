/* One call on a captured descriptor. */
#pragma once

#include "common/error.h"
#include "preload/capture/description.h"

#include <pthread.h>

/* This is not the result of any call, and says that the call is left to libc. */
#define PASSED (-2L)

struct service {
    struct description *description;
    int saved_errno;
    int cancel_state;
    bool is_interrupted; /* The client may not be used. */
};

bool service_begin_slowly(int fd, struct service *service);

/* False if the descriptor is not captured, or is demoted. */
static inline bool service_begin(int fd, struct service *service)
{
    return __builtin_expect(table_peek(fd) != NULL, 0) && service_begin_slowly(fd, service);
}

/* Turns a result or an error into what libc would return. For -ERR_DEMOTED it demotes the descriptor, and
 * gives PASSED. */
long service_end(struct service *service, long result, const char *call);

/* Returns from a function that stands in for libc's if `fd` is captured. `work` may use `description`. */
#define SERVE(fd, work)                                                                                      \
    do {                                                                                                     \
        struct service service;                                                                              \
        if (service_begin(fd, &service)) {                                                                   \
            struct description *const description __attribute__((unused)) = service.description;             \
            const long served =                                                                              \
                service_end(&service, service.is_interrupted ? -ERR_DEMOTED : (work), __func__);             \
            if (served != PASSED)                                                                            \
                return served;                                                                               \
        }                                                                                                    \
    } while (0)

/* The same for a call at which a thread can be cancelled. */
#define SERVE_OR_CANCEL(fd, work)                                                                            \
    do {                                                                                                     \
        if (table_peek(fd))                                                                                  \
            pthread_testcancel();                                                                            \
        SERVE(fd, work);                                                                                     \
    } while (0)

/* Turns what a call of libc's returned into a result or -errno, as the `work` of SERVE gives it. */
static inline long result_of(long returned)
{
    return returned < 0 ? -errno : returned;
}

/* As SERVE, for a call that any real descriptor of the file can serve. `call` uses `real`. */
#define SERVE_BY_REAL_FILE(fd, call)                                                                         \
    SERVE(fd, ({                                                                                             \
              const int real = description_file(description);                                                \
              real < 0 ? real : result_of(call);                                                             \
          }))
