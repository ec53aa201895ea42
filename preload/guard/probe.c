#include "preload/guard/probe.h"

#include "common/direct_calls.h"
#include "common/file_system.h"
#include "common/file_time.h"
#include "common/mark.h"
#include "flush/striping/lustre_abi.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

/* Linux has `getxattrat` from 6.13 on, under one number on all 64-bit architectures but Alpha and MIPS. */
#if !defined(SYS_getxattrat) && !defined(__alpha__) && !defined(__mips__)
#define SYS_getxattrat 464
#endif

/* Keeps a path buffer off the stack of the fast path. */
#define OUT_OF_LINE __attribute__((noinline))

static bool needs_folder(struct place place)
{
    return place.folder != AT_FDCWD && place.path[0] != '/';
}

/* Builds a path for the calls that have no *at form. Returns NULL if the path gets too long. */
static const char *whole_path(struct place place, char *buffer)
{
    if (!needs_folder(place))
        return place.path;
    int length = snprintf(buffer, PATH_MAX, "/proc/self/fd/%d/%s", place.folder, place.path);
    return length < PATH_MAX ? buffer : NULL;
}

static int mark_length_by_path(const char *path, bool follow)
{
    return direct_result((follow ? getxattr : lgetxattr)(path, MARK_ATTRIBUTE, NULL, 0));
}

static OUT_OF_LINE int mark_length_through_proc(struct place place)
{
    char buffer[PATH_MAX];
    const char *path = whole_path(place, buffer);

    return path ? mark_length_by_path(path, place.follow) : 0;
}

static int mark_length(struct place place)
{
    if (!needs_folder(place))
        return mark_length_by_path(place.path, place.follow);
#ifdef SYS_getxattrat
    static atomic_bool missing;
    if (!atomic_load_explicit(&missing, memory_order_relaxed)) {
        uint64_t no_buffer[2] = {0};
        int length = direct_result(syscall(SYS_getxattrat, place.folder, place.path,
                                           place.follow ? 0 : AT_SYMLINK_NOFOLLOW, MARK_ATTRIBUTE, no_buffer,
                                           sizeof no_buffer));
        if (length != -ENOSYS && length != -EPERM)
            return length;
        atomic_store_explicit(&missing, true, memory_order_relaxed);
    }
#endif
    return mark_length_through_proc(place);
}

/* An attribute's value needs read permission on the file; its name does not. */
static OUT_OF_LINE bool mark_may_be_listed(struct place place)
{
    char buffer[PATH_MAX];
    char names[1024];
    const char *path = whole_path(place, buffer);

    if (!path)
        return true;
    int length =
        direct_result(syscall(place.follow ? SYS_listxattr : SYS_llistxattr, path, names, sizeof names));
    if (length < 0)
        return length == -ERANGE || length == -ENOTSUP;
    return memmem(names, (size_t)length, MARK_ATTRIBUTE, sizeof MARK_ATTRIBUTE) != NULL;
}

static bool is_kernel_file(const char *path)
{
    return strncmp(path, "/sys/", 5) == 0 || (strncmp(path, "/proc/", 6) == 0 && !strstr(path, "/fd/") &&
                                              !strstr(path, "/cwd/") && !strstr(path, "/root/"));
}

static OUT_OF_LINE bool may_have_sidecar(struct place place)
{
    char sidecar[PATH_MAX];

    if (is_kernel_file(place.path))
        return false;
    /* The sidecar is beside the link's target. */
    if (place.follow && readlinkat(place.folder, place.path, sidecar, sizeof sidecar) >= 0)
        return true;
    return mark_sidecar_path(place.path, sidecar) != 0 ||
           file_glance(place.folder, sidecar, AT_SYMLINK_NOFOLLOW, &(struct glance){0}) == 0;
}

static enum finding look_for_mark(struct place place)
{
    const int length = mark_length(place);

    if (length >= 0 || (length == -EACCES && mark_may_be_listed(place)) ||
        (length == -ENOTSUP && may_have_sidecar(place)) || is_shortage(length))
        return FOUND_SUSPECT;
    return length == -ENOENT ? FOUND_NOTHING : FOUND_PLAIN;
}

/* The look at the file's type costs no request beyond the lookup that the real call needs too. */
static enum finding examine(struct place place, bool is_for_status)
{
    struct glance glance;

    if (!place.path || !place.path[0])
        return FOUND_PLAIN;
    const int error = file_glance(place.folder, place.path, place.follow ? 0 : AT_SYMLINK_NOFOLLOW, &glance);
    if (error || !glance.is_regular)
        return error == -ENOENT ? FOUND_NOTHING : is_shortage(error) ? FOUND_SUSPECT : FOUND_PLAIN;
    const enum coherence coherence = traits_at(place.folder, place.path, glance.device).coherence;
    /* NFS answers `stat` from memory. For that call only a size of 0 is doubted, which is what a new file has
     * before its flush. */
    if (coherence == TIMED || (coherence == CLOSE_TO_OPEN && (!is_for_status || glance.size == 0)))
        return FOUND_SUSPECT;
    return look_for_mark(place);
}

static enum finding probe_keeping_errno(struct place place, bool is_for_status)
{
    const int saved = errno;
    const enum finding finding = examine(place, is_for_status);

    errno = saved;
    return finding;
}

enum finding probe(struct place place)
{
    return probe_keeping_errno(place, false);
}

enum finding probe_for_status(struct place place)
{
    return probe_keeping_errno(place, true);
}

bool is_shortage(int error)
{
    return error == -EMFILE || error == -ENFILE || error == -ENOMEM || error == -EIO || error == -EINTR ||
           error == -ESTALE;
}

static bool looks_flushed(const struct stat *status)
{
    return S_ISREG(status->st_mode) && status->st_size > 0 &&
           time_to_ns(status->st_ctim) != time_to_ns(status->st_mtim);
}

bool may_be_cached(struct place place)
{
    const int saved = errno;
    struct stat status;
    int error = direct_stat(place.folder, place.path, &status, place.follow ? 0 : AT_SYMLINK_NOFOLLOW);

    errno = saved;
    return !error && looks_flushed(&status);
}

bool descriptor_may_be_cached(int fd)
{
    const int saved = errno;
    struct stat status;
    int error = direct_fstat(fd, &status);

    errno = saved;
    return !error && looks_flushed(&status);
}

bool node_has_lustre(void)
{
    static atomic_int answer = -1;

    if (atomic_load_explicit(&answer, memory_order_relaxed) < 0) {
        const int saved = errno;
        atomic_store_explicit(&answer, access(LUSTRE_MODULE_FOLDER, F_OK) == 0, memory_order_relaxed);
        errno = saved;
    }
    return atomic_load_explicit(&answer, memory_order_relaxed);
}

enum finding probe_descriptor(int fd)
{
    const int saved = errno;
    struct glance glance;
    int length = file_glance(fd, "", AT_EMPTY_PATH, &glance);

    if (!length && !glance.is_regular)
        length = -ENODATA;
    else if (!length && traits_on(fd, glance.device).coherence == COHERENT)
        length = direct_result(fgetxattr(fd, MARK_ATTRIBUTE, NULL, 0));
    errno = saved;
    return length == -ENODATA || length == -EBADF ? FOUND_PLAIN : FOUND_SUSPECT;
}
