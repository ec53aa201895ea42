#include "preload/guard/sniff.h"

#include "client/workflow.h"
#include "common/direct_calls.h"
#include "common/log.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define SNIFF_BYTES 8
#define FRAMES_SEARCHED 8

static bool is_in(const char *function, const void *address)
{
    Dl_info place;

    return dladdr(address, &place) && place.dli_sname && strcmp(place.dli_sname, function) == 0;
}

bool is_called_by(const char *function, const void *caller)
{
    if (is_in(function, caller))
        return true;
    if (!dlsym(RTLD_DEFAULT, function)) {
        dlerror(); /* Or the program's next look would find our failure. */
        return false;
    }

    /* A profiler's open may stand between PnetCDF and ours. */
    void *frames[FRAMES_SEARCHED];
    int count = backtrace(frames, FRAMES_SEARCHED);
    for (int i = 0; i < count; i++)
        if (is_in(function, frames[i]))
            return true;
    return false;
}

bool sniff_awaits(const char *path, bool exists)
{
    const struct settings *settings = guard_settings();
    char folder[PATH_MAX] = "";
    char absolute[2 * PATH_MAX];

    if (!settings || !settings->workflow)
        return false;
    if (exists || !settings->workflow_files[0])
        return exists;
    if (path[0] != '/' && !getcwd(folder, sizeof folder))
        return false;
    snprintf(absolute, sizeof absolute, "%s%s%s", folder, folder[0] ? "/" : "", path);
    return pattern_list_matches(settings->workflow_files, absolute);
}

static int read_start(struct client *client, const char *path, const struct piece *piece, uint64_t *done)
{
    struct open_request request = {.path = path, .flags = OPEN_READ, .settings = guard_settings()};
    struct client_file *file;
    struct file_turn turn = {0};

    int error = request.settings->workflow
                    ? client_open_in_turn(client, &request, (struct turn_terms){.mode = CLAIM_PEEK}, &file, &turn)
                    : client_open(client, &request, &file);
    if (error)
        return error;
    error = client_read(file, piece, 1, done);
    int closing = client_close(file);
    client_end_turn(client, &turn, OUTCOME_NOTHING);
    return error ? error : closing;
}

int sniff_open(struct visit *visit, const char *path)
{
    char start[SNIFF_BYTES];
    uint64_t length = 0;
    struct client *client = visit_client(visit);

    if (!client)
        return -ENOTSUP;
    int error = read_start(client, path, &(struct piece){.length = sizeof start, .memory = start, .count = 1},
                           &length);
    if (error) {
        if (error != -ENOENT && error != -ENOTSUP)
            log_warning("%s", explanation(error));
        return error;
    }
    /* In any other format PnetCDF goes on to search the file for HDF5's signature. */
    if (length == sizeof start && memcmp(start, "CDF", 3) != 0)
        return -ENOTSUP;

    int fd = memfd_create("univistor-sniff", MFD_CLOEXEC);
    if (fd >= 0 && pwrite(fd, start, length, 0) == (ssize_t)length)
        return fd;
    if (fd >= 0)
        close(fd);
    return -ENOTSUP;
}
