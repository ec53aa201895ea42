/* A strict stand-in for liblustreapi. Preloaded, it also makes every file system but tmpfs pass for Lustre.
 * A file's layout is the text "SIZE COUNT FIRST_OST" in an extended attribute.
 *
 * TEST_LUSTRE_OSTS has a letter for each OST index: u(sable), f(ull), r(ead-only), i(nactive), or - for a
 * gap. TEST_LUSTRE_MAX_COUNT clamps stripe counts. TEST_LUSTRE_REFUSE is "silently", as at a site that
 * restricts setstripe, or "loudly". TEST_LUSTRE_COMPOSITE makes the default layout a progressive one. */
#include "flush/striping/lustre_abi.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define CALL(result, name, parameters) EXPORTED result llapi_##name parameters;
LUSTRE_CALLS(CALL)
#undef CALL

#define ATTRIBUTE "user.stand_in.layout"
#define DEFAULT_LAYOUT "1048576 1 -1"

struct component {
    uint64_t start, end, size, count;
};

struct llapi_layout {
    struct component components[3];
    size_t count;
    size_t current;
};

EXPORTED int fstatfs(int fd, struct statfs *system)
{
    int result = (int)syscall(SYS_fstatfs, fd, system);
    if (result == 0 && system->f_type != TMPFS_MAGIC)
        system->f_type = LUSTRE_MAGIC;
    return result;
}

EXPORTED int access(const char *path, int mode)
{
    return strcmp(path, LUSTRE_MODULE_FOLDER) == 0 ? 0 : (int)syscall(SYS_faccessat, AT_FDCWD, path, mode);
}

static const char *osts(void)
{
    const char *letters = getenv("TEST_LUSTRE_OSTS");
    return letters ? letters : "uuuuuuuu";
}

static bool has_writer(const struct stat *file)
{
    glob_t links = {0};
    bool found = false;
    (void)glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, NULL, &links);
    for (size_t i = 0; !found && i < links.gl_pathc; i++) {
        struct stat link;
        struct stat target;
        found = lstat(links.gl_pathv[i], &link) == 0 && (link.st_mode & S_IWUSR) &&
                stat(links.gl_pathv[i], &target) == 0 && target.st_dev == file->st_dev &&
                target.st_ino == file->st_ino;
    }
    globfree(&links);
    return found;
}

/* On Lustre a plain open for writing fixes the default layout. Raw system calls cannot be intercepted, so
 * this looks for what such an open leaves: a descriptor in some process, or data. */
static void fix_default_if_written(const char *path)
{
    struct stat file;
    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && fgetxattr(fd, ATTRIBUTE, NULL, 0) < 0 && fstat(fd, &file) == 0 &&
        (lseek(fd, 0, SEEK_DATA) >= 0 || has_writer(&file)))
        fsetxattr(fd, ATTRIBUTE, DEFAULT_LAYOUT, strlen(DEFAULT_LAYOUT), XATTR_CREATE);
    if (fd >= 0)
        close(fd);
}

/* A writer that comes and goes without writing shows only here. */
EXPORTED int close(int fd)
{
    int saved = errno;
    int flags = fcntl(fd, F_GETFL);
    struct stat file;
    struct statfs system;
    if (flags >= 0 && (flags & O_ACCMODE) != O_RDONLY && !(flags & O_ASYNC) && fstat(fd, &file) == 0 &&
        S_ISREG(file.st_mode) && fstatfs(fd, &system) == 0 && system.f_type == LUSTRE_MAGIC)
        fsetxattr(fd, ATTRIBUTE, DEFAULT_LAYOUT, strlen(DEFAULT_LAYOUT), XATTR_CREATE);
    errno = saved;
    return (int)syscall(SYS_close, fd);
}

static int granted_count(int wanted)
{
    int count = 0;
    for (const char *ost = osts(); *ost; ost++)
        count += *ost == 'u';
    const char *clamp = getenv("TEST_LUSTRE_MAX_COUNT");
    if (clamp && count > atoi(clamp))
        count = atoi(clamp);
    return wanted < 0 || wanted > count ? count : wanted;
}

int llapi_file_open(const char *path, int flags, int mode, unsigned long long stripe_size, int first_ost,
                    int stripe_count, int pattern)
{
    if (stripe_size % 65536 != 0 || stripe_size >= 1ULL << 32 || stripe_count < -1 || stripe_count > 2000 ||
        first_ost < -1 || first_ost >= (int)strlen(osts()) || pattern != 0)
        return -EINVAL;
    fix_default_if_written(path);
    if (getxattr(path, ATTRIBUTE, NULL, 0) >= 0)
        return -EEXIST;

    const char *refusal = getenv("TEST_LUSTRE_REFUSE");
    if (refusal && strcmp(refusal, "loudly") == 0)
        return -EPERM;
    int count = granted_count(stripe_count ? stripe_count : 1);
    if (count == 0)
        return -ENOSPC;
    /* O_ASYNC is part of Lustre's O_LOV_DELAY_CREATE. */
    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_ASYNC, mode);
    if (fd < 0)
        return -errno;
    char text[64];
    int length =
        snprintf(text, sizeof text, "%llu %d %d", stripe_size ? stripe_size : 1 << 20, count, first_ost);
    if (!refusal && fsetxattr(fd, ATTRIBUTE, text, (size_t)length, XATTR_CREATE) != 0) {
        int error = -errno;
        close(fd);
        return error;
    }
    return fd;
}

int llapi_obd_statfs(char *path, uint32_t type, uint32_t index, struct lustre_statfs *state,
                     struct lustre_uuid *uuid)
{
    if (access(path, R_OK) != 0 || index >= strlen(osts()))
        return -ENODEV;
    if ((type & ~LUSTRE_STATFS_NODELAY) != LUSTRE_STATFS_OST)
        return -EINVAL;
    char kind = osts()[index];
    if (kind == '-')
        return -EAGAIN;
    if (kind == 'i')
        return -ENODATA;
    snprintf(uuid->text, sizeof uuid->text, "standin-OST%04" PRIx32 "_UUID", index);
    *state = (struct lustre_statfs){
        .blocks = 1 << 20,
        .blocks_available = kind == 'f' ? 16 : 1 << 19,
        .block_size = 4096,
        .state = kind == 'f'   ? LUSTRE_OST_NO_SPACE
                 : kind == 'r' ? LUSTRE_OST_READ_ONLY
                               : 0,
    };
    return 0;
}

struct llapi_layout *llapi_layout_get_by_fd(int fd, uint32_t flags)
{
    (void)flags;
    char path[32];
    char text[64] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    fix_default_if_written(path);
    if (fgetxattr(fd, ATTRIBUTE, text, sizeof text - 1) < 0 && errno != ENODATA)
        return NULL;

    struct llapi_layout *layout = malloc(sizeof *layout);
    if (!layout)
        return NULL;
    *layout = (struct llapi_layout){{{0, UINT64_MAX, LUSTRE_LAYOUT_DEFAULT, LUSTRE_LAYOUT_DEFAULT}}, 1, 0};
    if (getenv("TEST_LUSTRE_COMPOSITE") && strcmp(text, DEFAULT_LAYOUT) == 0) {
        *layout = (struct llapi_layout){
            {{0, 1 << 16, 1 << 16, 0}, {1 << 16, 1 << 26, 1 << 20, 2}, {1 << 26, UINT64_MAX, 1 << 22, 4}},
            3,
            2};
    } else if (text[0]) {
        char *rest;
        layout->components[0].size = strtoull(text, &rest, 10);
        layout->components[0].count = strtoull(rest, NULL, 10);
    }
    return layout;
}

int llapi_layout_comp_use(struct llapi_layout *layout, uint32_t position)
{
    if (position != LUSTRE_COMPONENT_FIRST && position != LUSTRE_COMPONENT_NEXT) {
        errno = EINVAL;
        return -1;
    }
    size_t next = position == LUSTRE_COMPONENT_FIRST ? 0 : layout->current + 1;
    if (next == layout->count) {
        errno = ENOENT;
        return 1;
    }
    layout->current = next;
    return 0;
}

int llapi_layout_comp_extent_get(const struct llapi_layout *layout, uint64_t *start, uint64_t *end)
{
    *start = layout->components[layout->current].start;
    *end = layout->components[layout->current].end;
    return 0;
}

int llapi_layout_stripe_size_get(const struct llapi_layout *layout, uint64_t *size)
{
    *size = layout->components[layout->current].size;
    return 0;
}

int llapi_layout_stripe_count_get(const struct llapi_layout *layout, uint64_t *count)
{
    *count = layout->components[layout->current].count;
    return 0;
}

void llapi_layout_free(struct llapi_layout *layout)
{
    free(layout);
}
