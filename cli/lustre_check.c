/* `univistor lustre-check`: the flush's own layout code, tried on a site's file system. */
#include "cli/command.h"
#include "cli/doctor.h"
#include "common/file_system.h"
#include "common/value.h"
#include "flush/striping/layout.h"
#include "flush/striping/lustre.h"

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
    bool done = fd >= 0 && pwrite(fd, "u", 1, last) == 1 && fsync(fd) == 0 && pread(fd, &byte, 1, last) >= 0;
    int error = done ? 0 : explain(-EIO, "cannot write to the file: %s", strerror(errno));
    if (fd >= 0)
        close(fd);
    return error || byte == 'u' ? error : explain(-EIO, "the file does not hold what was written");
}

/* Checks the layout that the file got against the plan. It is not called for a file that keeps the site's
 * default, which has no plan. */
static int compare_with_plan(const struct layout_request *asked, uint32_t osts, struct stripe_plan real)
{
    struct stripe_request request =
        stripe_request_from(asked->settings, asked->size, asked->servers, asked->hints);
    struct stripe_plan plan;

    request.osts = osts;
    const int error = stripe_plan(&request, &plan);
    if (error)
        return error;
    printf("  It was planned as %" PRIu32 " x %s, for %" PRIu32 " usable OSTs.\n", plan.count,
           size_text(plan.size).text, osts);
    if (real.size != plan.size || real.count > plan.count)
        return explain(-EPERM, "the file did not get the planned layout");
    if (real.count < plan.count)
        puts("  Lustre lowered the count. The next plans do with that; UNIVISTOR_STRIPE_MAX_COUNT tells the "
             "first one too.");
    return 0;
}

static int try_layout(int fd, const char *path, const struct trial *trial, const struct settings *settings)
{
    const struct layout_request request = {path, trial->size, trial->servers, &trial->hints, settings};
    struct site_layout real;
    char pool[POOL_NAME_MAX];
    uint32_t osts = 0;
    int error = lustre_get_layout(fd, &real);

    if (error != -ENODATA)
        return error ? error : explain(-EEXIST, "a file that was made without writing has a layout already");
    const bool has_plan = layout_wants_plan(&request, pool);
    if (has_plan && (error = layout_count_osts(fd, &request, pool, &osts)))
        return error;
    const struct flush_plan flush = layout_choose(fd, &request);
    if ((error = write_last_byte(path, trial->size)) || (error = lustre_get_layout(fd, &real)))
        return error;

    const struct component *part = main_component(&real, trial->size, false);
    printf("%s: got %" PRIu32 " x %s%s%s%s\n", trial->name, part->stripes.count,
           size_text(part->stripes.size).text,
           part->is_on_mdt ? " on the MDT"
           : *part->pool   ? " in pool "
                           : "",
           part->is_on_mdt ? "" : part->pool, has_plan ? "" : ", the site's default");
    if (!has_plan)
        return 0;
    if (part->stripes.size != flush.unit || part->stripes.count != flush.osts)
        return explain(-EPROTO, "the layout changed when the file was written");
    if (*pool && strcmp(part->pool, pool) != 0)
        return explain(-EPERM, "the file did not get pool '%s'", pool);
    return compare_with_plan(&request, osts, part->stripes);
}

static int run_trial(const char *folder, const struct trial *trial, const struct settings *settings)
{
    char path[PATH_MAX + 64];
    snprintf(path, sizeof path, "%s/univistor-lustre-check.%d.%td", folder, (int)getpid(), trial - trials);
    const int fd = open(path, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return explain(-errno, "cannot create %s: %s", path, strerror(errno));
    const int error = try_layout(fd, path, trial, settings);
    close(fd);
    unlink(path);
    return error;
}

static int run_lustre_check(struct invocation *invocation)
{
    char folder[PATH_MAX];
    int fd =
        realpath(invocation->arguments[0], folder) ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd < 0)
        return fail(
            explain(-errno, "cannot open the folder %s: %s", invocation->arguments[0], strerror(errno)));
    bool on_lustre = traits_of(fd).is_lustre;
    close(fd);
    if (!on_lustre)
        return fail(explain(-EINVAL, "%s is not on Lustre", folder));

    struct exam exam = {.settings = &invocation->settings, .findings = json_array()};
    exam_file_system(&exam, folder);
    exam_print(&exam);
    json_decref(exam.findings);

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
    .details = "Says what it finds of attributes, locks, the default layout and its pools. Then it makes "
               "four sparse files in FOLDER, one after another. Sets a planned layout on each as the flush "
               "would, writes one byte, reads the layout back, and removes the file. Needs no server.",
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run_lustre_check,
};
