/* A strict stand-in for liblustreapi. Preloaded, it also makes every file system but tmpfs pass for Lustre.
 * A file's layout is in an extended attribute: "default", or "SIZE COUNT FIRST_OST" and perhaps " POOL".
 *
 * TEST_LUSTRE_OSTS has a letter for each OST index: u(sable), f(ull), r(ead-only), i(nactive), or - for a
 * gap. TEST_LUSTRE_POOLS has for each the first letter of its pool. TEST_LUSTRE_MAX_COUNT clamps stripe
 * counts. TEST_LUSTRE_CAP is the site's `max_stripecount`, which clamps only a count of -1.
 * TEST_LUSTRE_REFUSE is "silently", as at a site that restricts setstripe; "loudly"; or "as-deleted".
 * TEST_LUSTRE_DEFAULT is the default layout, with a word END:SIZE:COUNT:POOL for each component. In the place
 * of a pool may stand "mdt", "extension", or "-" for none. TEST_LUSTRE_MIRRORS counts its mirrors.
 * TEST_LUSTRE_OST_RATE gives each OST that many bytes a second, and one write at a time, in each process. */
#include "common/clock.h"
#include "flush/striping/lustre_abi.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define CALL(result, name, parameters) EXPORTED result llapi_##name parameters;
LUSTRE_CALLS(CALL)
#undef CALL

#define ATTRIBUTE "user.stand_in.layout"
#define DEFAULT_LAYOUT "default"
#define MOST_OSTS 64

struct component {
    uint64_t start, end, size, count;
    char pool[16];
};

struct llapi_layout {
    struct component components[8];
    size_t count;
    size_t current;
    bool is_default;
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

static bool is_in_pool(size_t ost, const char *pool)
{
    const char *pools = getenv("TEST_LUSTRE_POOLS");

    return !*pool || (pools && ost < strlen(pools) && pools[ost] == *pool);
}

static int granted_count(int wanted, const char *pool)
{
    int count = 0;
    for (size_t ost = 0; osts()[ost]; ost++)
        count += osts()[ost] == 'u' && is_in_pool(ost, pool);
    const char *clamp = getenv("TEST_LUSTRE_MAX_COUNT");
    if (clamp && count > atoi(clamp))
        count = atoi(clamp);
    const char *cap = getenv("TEST_LUSTRE_CAP");
    if (cap && wanted < 0 && count > atoi(cap))
        count = atoi(cap);
    return wanted < 0 || wanted > count ? count : wanted;
}

static struct llapi_layout site_default(void)
{
    const char *text = getenv("TEST_LUSTRE_DEFAULT");
    struct llapi_layout layout = {.is_default = true};
    uint64_t start = 0;

    for (char *at = (char *)(text ? text : "-1:1048576:1:-"); *at; at += strcspn(at, " ")) {
        struct component *part = &layout.components[layout.count++];

        *part = (struct component){.start = start};
        start = part->end = strtoull(at, &at, 10);
        part->size = strtoull(at + 1, &at, 10);
        part->count = strtoull(at + 1, &at, 10);
        snprintf(part->pool, sizeof part->pool, "%.*s", at[1] == '-' ? 0 : (int)strcspn(at + 1, " "), at + 1);
    }
    return layout;
}

static bool is_special(const struct component *part)
{
    return strcmp(part->pool, "mdt") == 0 || strcmp(part->pool, "extension") == 0;
}

/* A plain layout without a pool takes that of the default's first component. */
/* NOLINTNEXTLINE(readability-non-const-parameter): Lustre's signature. */
int llapi_file_open_pool(const char *path, int flags, int mode, unsigned long long stripe_size, int first_ost,
                         int stripe_count, int pattern, char *asked_pool)
{
    const struct component first = site_default().components[0];
    const char *pool = asked_pool ? asked_pool : is_special(&first) ? "" : first.pool;

    if (stripe_size % 65536 != 0 || stripe_size >= 1ULL << 32 || stripe_count < -1 || stripe_count > 2000 ||
        first_ost < -1 || first_ost >= (int)strlen(osts()) || pattern != 0)
        return -EINVAL;
    fix_default_if_written(path);
    if (getxattr(path, ATTRIBUTE, NULL, 0) >= 0)
        return -EEXIST;

    const char *refusal = getenv("TEST_LUSTRE_REFUSE");
    if (refusal && strcmp(refusal, "loudly") == 0)
        return -EPERM;
    if (refusal && strcmp(refusal, "as-deleted") == 0)
        return -ESTALE;
    int count = granted_count(stripe_count ? stripe_count : 1, pool);
    if (count == 0)
        return *pool ? -EINVAL : -ENOSPC;
    /* O_ASYNC is part of Lustre's O_LOV_DELAY_CREATE. */
    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_ASYNC, mode);
    if (fd < 0)
        return -errno;
    if (strstr(path, LUSTRE_VOLATILE))
        unlink(path);
    char text[64];
    int length = snprintf(text, sizeof text, "%llu %d %d%s%s", stripe_size ? stripe_size : 1 << 20, count,
                          first_ost, *pool ? " " : "", pool);
    if (!refusal && fsetxattr(fd, ATTRIBUTE, text, (size_t)length, XATTR_CREATE) != 0) {
        int error = -errno;
        close(fd);
        return error;
    }
    return fd;
}

int llapi_get_poolmembers(const char *pool, char **members, int most, char *buffer, int bytes)
{
    static const char prefix[] = "standin.";
    const int each = (int)sizeof(struct lustre_uuid);
    int count = 0;

    if (strncmp(pool, prefix, strlen(prefix)) != 0)
        return -EINVAL;
    for (size_t ost = 0; osts()[ost]; ost++) {
        if (!is_in_pool(ost, pool + strlen(prefix)))
            continue;
        if (count == most || (count + 1) * each > bytes)
            return -EOVERFLOW;
        members[count] = buffer + (ptrdiff_t)count * each;
        snprintf(members[count++], (size_t)each, "standin-OST%04zx_UUID", ost);
    }
    return count > 0 ? count : -ENOENT;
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

static int read_layout(int fd, struct llapi_layout *layout)
{
    char text[64] = "";
    char *at = text;

    if (fgetxattr(fd, ATTRIBUTE, text, sizeof text - 1) < 0 && errno != ENODATA)
        return -1;
    *layout = (struct llapi_layout){
        {{0, UINT64_MAX, LUSTRE_LAYOUT_DEFAULT, LUSTRE_LAYOUT_DEFAULT, ""}}, 1, 0, false};
    if (strcmp(text, DEFAULT_LAYOUT) == 0) {
        *layout = site_default();
    } else if (text[0]) {
        layout->components->size = strtoull(at, &at, 10);
        layout->components->count = strtoull(at, &at, 10);
        at += 1 + strcspn(at + 1, " ");
        snprintf(layout->components->pool, sizeof layout->components->pool, "%.15s", *at ? at + 1 : "");
    }
    return 0;
}

/* As in Lustre, the last component is the current one. */
static struct llapi_layout *hand_out(struct llapi_layout layout)
{
    struct llapi_layout *copy = malloc(sizeof *copy);

    layout.current = layout.count - 1;
    if (copy)
        *copy = layout;
    return copy;
}

struct llapi_layout *llapi_layout_get_by_fd(int fd, uint32_t flags)
{
    struct llapi_layout layout;
    char path[32];

    (void)flags;
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    fix_default_if_written(path);
    return read_layout(fd, &layout) == 0 ? hand_out(layout) : NULL;
}

struct llapi_layout *llapi_layout_get_by_path(const char *path, uint32_t flags)
{
    errno = EINVAL;
    return flags == LUSTRE_LAYOUT_EXPECTED && access(path, R_OK) == 0 ? hand_out(site_default()) : NULL;
}

/* Books the OSTs' time, and returns when the last of them is done. */
static double book_osts(const struct component *part, uint64_t offset, uint64_t length, double rate)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static double busy_until[MOST_OSTS];
    const double now = seconds_now();
    double done = now;

    pthread_mutex_lock(&lock);
    for (uint64_t end = offset + length, bytes; part->size > 0 && part->count > 0 && offset < end;
         offset += bytes) {
        double *ost = &busy_until[offset / part->size % part->count % MOST_OSTS];

        bytes = part->size - offset % part->size;
        bytes = bytes < end - offset ? bytes : end - offset;
        *ost = (*ost > now ? *ost : now) + (double)bytes / rate;
        done = *ost > done ? *ost : done;
    }
    pthread_mutex_unlock(&lock);
    return done;
}

EXPORTED ssize_t pwritev(int fd, const struct iovec *places, int count, off_t offset)
{
    size_t length = 0;

    for (int i = 0; i < count; i++)
        length += places[i].iov_len;
    const char *rate = getenv("TEST_LUSTRE_OST_RATE");
    struct llapi_layout layout;
    const bool is_capped =
        rate && read_layout(fd, &layout) == 0 && layout.components->size != LUSTRE_LAYOUT_DEFAULT;
    const double done =
        is_capped ? book_osts(layout.components, (uint64_t)offset, length, strtod(rate, NULL)) : 0;
    const ssize_t result = syscall(SYS_pwritev, fd, places, count, offset, 0);
    const double left = done - seconds_now();

    if (result >= 0 && left > 0)
        sleep_seconds(left);
    return result;
}

EXPORTED ssize_t pwrite(int fd, const void *bytes, size_t length, off_t offset)
{
    return pwritev(fd, &(struct iovec){(void *)bytes, length}, 1, offset);
}

static bool is_current(const struct llapi_layout *layout, const char *kind)
{
    return strcmp(layout->components[layout->current].pool, kind) == 0;
}

int llapi_layout_mirror_count_get(struct llapi_layout *layout, uint16_t *count)
{
    const char *mirrors = getenv("TEST_LUSTRE_MIRRORS");

    *count = (uint16_t)(mirrors && layout->is_default ? atoi(mirrors) : 1);
    return 0;
}

int llapi_layout_comp_flags_get(const struct llapi_layout *layout, uint32_t *flags)
{
    *flags = is_current(layout, "extension") ? LUSTRE_COMPONENT_EXTENSION : 0;
    return 0;
}

int llapi_layout_pattern_get(const struct llapi_layout *layout, uint64_t *pattern)
{
    *pattern = is_current(layout, "mdt") ? LUSTRE_PATTERN_MDT : 0;
    return 0;
}

int llapi_layout_pool_name_get(const struct llapi_layout *layout, char *name, size_t room)
{
    const struct component *part = &layout->components[layout->current];

    snprintf(name, room, "%s", is_special(part) ? "" : part->pool);
    return 0;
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
    errno = EINVAL;
    *size = layout->components[layout->current].size;
    return is_current(layout, "extension") ? -1 : 0;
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
