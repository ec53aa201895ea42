/* The checks of a shared file system, for `doctor` and `lustre-check`. */
#include "cli/doctor.h"

#include "common/file_system.h"
#include "common/mark.h"
#include "common/value.h"
#include "flush/striping/lustre.h"
#include "recovery/liveness.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#define LARGE_FILE (1024 * GIB)

static void check_marks(struct exam *exam, const char *folder, struct traits traits)
{
    exam->topic = "marks";
    if (getxattr(folder, MARK_ATTRIBUTE, NULL, 0) < 0 && errno == ENOTSUP)
        exam_find(
            exam, WARNING,
            traits.is_lustre
                ? "Mount it with user_xattr on all nodes or on none: this mount cannot see the others' marks."
                : "Mount it with user_xattr, or leave the .NAME.univistor files where they are.",
            "This file system has no extended attributes, so unflushed files are marked by hidden files.");
    else
        exam_find(exam, FINE, NULL, "Unflushed files in this folder are marked by an extended attribute.");
}

static void check_caches(struct exam *exam, struct traits traits)
{
    static const char remedy[] = "Outside the job, run `univistor verify --wait` before reading a new file.";

    exam->topic = "caches";
    if (traits.is_private)
        exam_find(exam, FINE, NULL,
                  "This folder is on a disk of this node, which other nodes cannot open files on.");
    else if (traits.coherence == COHERENT)
        exam_find(exam, FINE, NULL, "All nodes see a change to this file system at once.");
    else
        exam_find(exam, WARNING, remedy, "A node may remember old sizes and names in this folder, %s.",
                  traits.coherence == TIMED ? "for a second or two" : "until it opens the file again");
}

static void describe_layout(const struct site_layout *layout, FILE *out)
{
    for (const struct component *part = layout->components; part < layout->components + layout->count;
         part++) {
        if (part > layout->components)
            fprintf(out, ", from %s on ", size_text(part->extent.start).text);
        if (part->is_on_mdt)
            fputs("the MDT", out);
        else if (part->stripes.count == 0)
            fprintf(out, "all OSTs x %s", size_text(part->stripes.size).text);
        else
            fprintf(out, "%u x %s", part->stripes.count, size_text(part->stripes.size).text);
        if (*part->pool && !part->is_on_mdt)
            fprintf(out, " in pool '%s'", part->pool);
    }
}

static void check_plan(struct exam *exam, int fd, const char *folder, const struct site_layout *site)
{
    const struct settings *settings = exam->settings;
    const char *pool =
        *settings->stripe_pool ? settings->stripe_pool : main_component(site, LARGE_FILE, true)->pool;
    const char *reason = settings->striping == STRIPING_OFF ? "UNIVISTOR_STRIPING is off"
                         : *settings->stripe_pool           ? NULL
                                                            : reason_to_keep(site, LARGE_FILE);
    uint32_t osts = 0;
    const int error = reason ? 0 : lustre_usable_osts(fd, folder, pool, &osts);

    if (reason)
        exam_find(exam, FINE, NULL, "Large files keep that default: %s.", reason);
    else if (error)
        exam_find(exam, WARNING, "`lfs pool_list` names the pools.", "Files keep that default: %s.",
                  explanation(error));
    else if (*pool)
        exam_find(exam, FINE, NULL, "Large files get a planned layout on the %u usable OSTs of pool '%s'.",
                  osts, pool);
    else
        exam_find(exam, FINE, NULL, "Large files get a planned layout on %u usable OSTs.", osts);
}

static void check_lustre(struct exam *exam, int fd, const char *folder)
{
    struct site_layout site;
    char text[EXPLANATION_MAX / 2] = "";
    const int error = lustre_get_default(folder, &site);
    FILE *out = error ? NULL : fmemopen(text, sizeof text - 1, "w");

    if (!out) {
        exam_find(exam, WARNING,
                  error == -ELIBACC ? "Install Lustre's client library, or add its folder to LD_LIBRARY_PATH."
                                    : NULL,
                  "This folder is on Lustre, but files get its default layout: %s.", explanation(error));
        return;
    }
    describe_layout(&site, out);
    fclose(out);
    exam_find(exam, FINE, NULL, "This folder is on Lustre. Its default layout is %s.", text);
    check_plan(exam, fd, folder, &site);
}

/* The state folder is made at the first start, so until then the nearest existing folder above it is
 * checked. */
static void check_state_dir(struct exam *exam)
{
    static const char remedy[] = "Set UNIVISTOR_STATE_DIR to a folder that all nodes share.";
    const char *state_dir = exam->settings->state_dir;
    setting_TEXT folder;
    char probe[sizeof folder + 32];

    memcpy(folder, state_dir, sizeof folder);
    while (access(folder, F_OK) != 0 && errno == ENOENT && strrchr(folder, '/'))
        *strrchr(folder, '/') = '\0';
    snprintf(probe, sizeof probe, "%s/.univistor-doctor-XXXXXX", folder);
    const int fd = mkostemp(probe, O_CLOEXEC);
    exam->topic = "state";
    if (fd < 0) {
        exam_find(exam, PROBLEM, remedy, "Cannot write in %s: %s.", state_dir, strerror(errno));
        return;
    }
    exam_find(exam, FINE, NULL, "%s, which all nodes must share.", state_dir);
    exam->topic = "locks";
    if (locks_are_shared(fd))
        exam_find(exam, FINE, NULL,
                  "The state folder has locks, which tell other nodes whether a run lives.");
    else
        exam_find(
            exam, WARNING, "Run `univistor recover` on a node of the job, or mount it with flock.",
            "The state folder has no locks that other nodes see, so those cannot tell whether a run lives.");
    close(fd);
    unlink(probe);
}

void exam_file_system(struct exam *exam, const char *folder)
{
    const int fd = open(folder, O_PATH | O_CLOEXEC);
    const struct traits traits = traits_of(fd);

    check_state_dir(exam);
    exam->topic = "lustre";
    if (traits.is_lustre)
        check_lustre(exam, fd, folder);
    else
        exam_find(exam, FINE, NULL, "This folder is not on Lustre, so files are flushed without striping.");
    check_marks(exam, folder, traits);
    check_caches(exam, traits);
    if (fd >= 0)
        close(fd);
}
