#include "preload/bypassed.h"

#include "client/client.h"
#include "common/direct_calls.h"
#include "common/file_key.h"
#include "common/file_time.h"
#include "common/range.h"
#include "common/text.h"
#include "preload/settings.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define LARGE_BYTES (8 * MIB)
#define WATCHED_DESCRIPTORS 4096

static int64_t began_ns; /* 0 outside `univistor run`. */
static atomic_bool is_watched[WATCHED_DESCRIPTORS];

void bypassed_watch(int fd, int flags)
{
    if (began_ns && (unsigned)fd < WATCHED_DESCRIPTORS)
        is_watched[fd] = (flags & O_ACCMODE) != O_RDONLY;
}

void bypassed_before_close(int fd)
{
    if (began_ns && (unsigned)fd < WATCHED_DESCRIPTORS && atomic_exchange(&is_watched[fd], false))
        bypassed_note(fd, "");
}

/* It is not inlined, so that its buffer stays off the stack of every close. */
static __attribute__((noinline)) void tell_server(int fd, uint64_t size, const char *call)
{
    const struct client_identity tool = {.role = ROLE_TOOL, .node_size = 1};
    const struct settings *settings = preload_settings();
    char path[PATH_MAX];
    struct client *client;

    if (!settings || file_current_path(fd, path) != 0 || starts_with(path, "/dev/") ||
        client_connect(settings, &tool, 0, &client) != 0)
        return;
    if (!pattern_list_matches(client_settings(client)->exclude, path))
        client_note_bypassed(client, path, size, call);
    client_disconnect(client);
}

/* Only a large file that has changed since this process began is reported. A second is allowed for, since a
 * file system's clock may count whole seconds. */
void bypassed_note(int fd, const char *call)
{
    const int saved = errno;
    struct stat status;

    if (began_ns && direct_fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
        (uint64_t)status.st_size >= LARGE_BYTES && time_to_ns(status.st_mtim) >= began_ns - NANOSECONDS)
        tell_server(fd, (uint64_t)status.st_size, call);
    errno = saved;
}

__attribute__((constructor)) static void begin(void)
{
    const char *entry = getenv(ENTRY_VARIABLE);

    if (entry && strcmp(entry, "run") == 0 && !process_is_exempt())
        began_ns = file_clock_ns();
}

__attribute__((destructor)) static void end(void)
{
    for (int fd = 0; began_ns && fd < WATCHED_DESCRIPTORS; fd++) {
        if (atomic_load_explicit(&is_watched[fd], memory_order_relaxed))
            bypassed_before_close(fd);
    }
}
