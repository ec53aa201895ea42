#include "common/error.h"

#include <string.h>

const char *error_text(int error)
{
    switch (-error) {
#define OWN_ERROR(name, shown, text)                                                                         \
    case ERR_##name:                                                                                         \
        return text;
        OWN_ERRORS
#undef OWN_ERROR
    default:
        return strerror(-error);
    }
}

int error_to_errno(int error)
{
    static const int errnos[] = {
#define OWN_ERROR(name, shown, text) shown,
        OWN_ERRORS
#undef OWN_ERROR
    };
    const unsigned own = (unsigned)(-error - OWN_ERRORS_AFTER - 1);

    return own < sizeof errnos / sizeof *errnos ? errnos[own] : -error;
}
