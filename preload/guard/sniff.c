#include "preload/guard/sniff.h"

#include "client/workflow.h"
#include "common/direct_calls.h"
#include "common/log.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>
#include <unwind.h>

#define SNIFF_BYTES 8
#define FRAMES_SEARCHED 24

struct search {
    const char *function;
    int frames_left;
    bool found;
};

static _Unwind_Reason_Code look_at_frame(struct _Unwind_Context *frame, void *argument)
{
    struct search *search = argument;
    Dl_info place;

    search->found = dladdr((void *)_Unwind_GetIP(frame), &place) && /* NOLINT(performance-no-int-to-ptr) */
                    place.dli_sname && strcmp(place.dli_sname, search->function) == 0;
    return search->found || --search->frames_left == 0 ? _URC_END_OF_STACK : _URC_NO_REASON;
}

/* This avoids `backtrace`, which loads a library at its first call, perhaps in a signal handler. */
bool is_called_by(const char *function)
{
    struct search search = {function, FRAMES_SEARCHED, false};

    _Unwind_Backtrace(look_at_frame, &search);
    return search.found;
}

/* Whether workflow mode makes PnetCDF's sniff of a file without a mark wait for its producer. */
static bool sniff_awaits(const char *path, bool exists)
{
    const struct settings *settings = preload_settings();

    if (!settings || !settings->workflow)
        return false;
    return exists || pattern_list_matches_file(settings->workflow_files, path);
}

static int read_start(struct client *client, const char *path, bool awaits, const struct piece *piece,
                      uint64_t *done)
{
    struct open_request request = {.path = path, .flags = OPEN_READ, .settings = preload_settings()};
    struct client_file *file;
    struct file_claims claims = {0};

    int error = request.settings->workflow
                    ? client_claim_and_open(client, &request,
                                            (struct claim_request){.mode = CLAIM_PEEK, .as_it_is = !awaits},
                                            &file, &claims)
                    : client_open(client, &request, &file);
    if (error)
        return error;
    error = client_read(file, piece, 1, done);
    int closing = client_close(file);
    client_release_claims(client, &claims, OUTCOME_NOTHING);
    return error ? error : closing;
}

int sniff_open(struct visit *visit, const char *path, const struct subject *subject)
{
    const bool held = subject->holder == HELD_BY_US;
    const bool by_pnetcdf =
        (held || sniff_awaits(path, subject->status.st_mode)) && is_called_by("ncmpi_inq_file_format");
    const bool by_hdf5 =
        !by_pnetcdf && held && (is_called_by("H5Fis_accessible") || is_called_by("H5Fis_hdf5"));
    char start[SNIFF_BYTES];
    uint64_t length = 0;

    if ((!by_pnetcdf && !by_hdf5) || !visit_client(visit))
        return -ENOTSUP;
    int error = read_start(visit->client, path, by_pnetcdf,
                           &(struct piece){.length = sizeof start, .memory = start, .count = 1}, &length);
    /* netCDF-4 also sniffs a file that it is about to replace, so a failure to read the file is not
     * reported. */
    if (error && by_hdf5)
        return -ENOTSUP;
    if (error == -ERR_NOT_CACHEABLE)
        return -ENOTSUP;
    if (error && error != -ENOENT)
        log_warning("%s", explanation(error));
    if (error)
        return error;
    /* Unless it knows the signature, either library goes on to search the file. */
    if (length == sizeof start && memcmp(start, "CDF", 3) != 0 &&
        !(by_hdf5 && memcmp(start, "\211HDF\r\n\032\n", sizeof start) == 0))
        return -ENOTSUP;

    int fd = memfd_create("univistor-sniff", MFD_CLOEXEC);
    if (fd >= 0 && pwrite(fd, start, length, 0) == (ssize_t)length)
        return fd;
    if (fd >= 0)
        close(fd);
    return -ENOTSUP;
}
