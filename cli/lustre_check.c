/* `univistor lustre-check`: the flush's own layout code, tried on a site's file system. */
#include "cli/command.h"
#include "common/value.h"
#include "flush/striping/layout.h"
#include "flush/striping/lustre.h"
#include "flush/striping/lustre_detect.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct trial {
    const char *name;
    uint64_t size;
    uint32_t servers;
    struct stripe_hints hints;
};

static const struct trial trials[] = {
    {"a small file", 4 * KIB, 4, {0, 0, -1}},
    {"few servers", 4 * GIB, 2, {0, 0, -1}},
    {"many servers", 64 * GIB, 4096, {0, 0, -1}},
    {"striping hints", GIB, 2, {2 * MIB, 2, -1}},
};

/* The file stays sparse: one byte is enough to show that the objects exist. */
static int write_last_byte(const char *path, uint64_t size)
{
    int fd = open(path, O_RDWR | O_CLOEXEC);
    char byte = 0;
    off_t last = (off_t)size - 1;
    bool done = fd >= 0 && pwrite(fd, "u", 1, last) == 1 && fsync(fd) == 0 && pread(fd, &byte, 1, last) == 1;
    int error = done ? 0 : explain(-EIO, "cannot write to the file: %s", strerror(errno));
    if (fd >= 0)
        close(fd);
    return error || byte == 'u' ? error : explain(-EIO, "the file does not hold what was written");
}

static int try_layout(int fd, const char *path, const struct trial *trial, const struct settings *settings)
{
    struct stripe_plan real;
    int error = lustre_get_stripes(fd, trial->size, &real);
    if (error != -ENODATA)
        return error ? error : explain(-EEXIST, "a file made with mknod has a layout already");

    struct stripe_request request = stripe_request_from(settings, trial->size, trial->servers, &trial->hints);
    struct stripe_plan plan;
    if ((error = lustre_usable_osts(fd, &request.osts)) || (error = stripe_plan(&request, &plan)))
        return error;
    struct flush_plan flush = layout_choose(fd, trial->size, trial->servers, &trial->hints, settings);
    if ((error = write_last_byte(path, trial->size)) || (error = lustre_get_stripes(fd, trial->size, &real)))
        return error;

    printf("%s: %" PRIu32 " usable OSTs; planned %" PRIu32 " x %s, got %" PRIu32 " x %s\n", trial->name,
           request.osts, plan.count, size_text(plan.size).text, real.count, size_text(real.size).text);
    if (real.size != flush.unit || real.count != flush.osts)
        return explain(-EPROTO, "the layout changed when the file was written");
    if (real.size != plan.size || real.count > plan.count)
        return explain(-EPERM, "the file did not get the planned layout");
    if (real.count < plan.count)
        printf("  Lustre lowered the count. For plans that fit, set UNIVISTOR_STRIPE_MAX_COUNT=%" PRIu32
               ".\n",
               real.count);
    return 0;
}

static int run_trial(const char *folder, const struct trial *trial, const struct settings *settings)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/univistor-lustre-check.%d.%td", folder, (int)getpid(), trial - trials);
    if (mknod(path, S_IFREG | 0600, 0) != 0)
        return explain(-errno, "cannot create %s: %s", path, strerror(errno));
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int error = fd < 0 ? -errno : try_layout(fd, path, trial, settings);
    if (fd >= 0)
        close(fd);
    unlink(path);
    return error;
}

static int run_lustre_check(struct invocation *invocation)
{
    const char *folder = invocation->arguments[0];
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return fail(explain(-errno, "cannot open the folder %s: %s", folder, strerror(errno)));
    bool on_lustre = layout_is_settable(fd);
    close(fd);
    if (!on_lustre)
        return fail(explain(-EINVAL, "%s is not on Lustre", folder));

    int status = EXIT_SUCCESS;
    for (size_t i = 0; i < sizeof trials / sizeof *trials; i++) {
        int error = run_trial(folder, &trials[i], &invocation->settings);
        if (error) {
            printf("%s: FAILED: %s\n", trials[i].name, explanation(error));
            status = EXIT_FAILURE;
        }
    }
    puts(status == EXIT_SUCCESS ? "Adaptive striping works here." : "Adaptive striping does not work here.");
    return status;
}

const struct command lustre_check_command = {
    .name = "lustre-check",
    .usage = "FOLDER",
    .summary = "Check that adaptive striping works on a Lustre file system",
    .details =
        "Makes four sparse files in FOLDER, one after another. Sets a planned layout on each as the flush "
        "would, writes one byte, reads the layout back, and removes the file. Needs no server.",
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run_lustre_check,
};
