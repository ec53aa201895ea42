/* Preloaded, it makes every file system but tmpfs pass for NFS, and imitates its renaming: a file that loses
 * a name by which any process holds it gets the name ".nfsINODE" instead. Unlike on NFS, that stays for a
 * test to find. */
#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

static long (*real_syscall(void))(long, ...)
{
    static long (*_Atomic real)(long, ...);

    if (!real)
        real = dlsym(RTLD_NEXT, "syscall");
    return real;
}

#define KERNEL(name, ...) real_syscall()(SYS_##name, __VA_ARGS__)

EXPORTED int fstatfs(int fd, struct statfs *system)
{
    const int result = (int)KERNEL(fstatfs, fd, system);

    if (result == 0 && system->f_type != TMPFS_MAGIC && system->f_blocks > 0)
        system->f_type = NFS_SUPER_MAGIC;
    return result;
}

static bool is_held(const char *path)
{
    glob_t links = {0};
    char target[PATH_MAX];
    bool found = false;

    (void)glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, NULL, &links);
    for (size_t i = 0; !found && i < links.gl_pathc; i++) {
        const ssize_t length = readlink(links.gl_pathv[i], target, sizeof target);
        found = length == (ssize_t)strlen(path) && memcmp(target, path, (size_t)length) == 0;
    }
    globfree(&links);
    return found;
}

/* Returns whether it has taken the name away. */
static bool rename_if_held(int folder, const char *name)
{
    char link[32];
    char path[PATH_MAX] = "";
    char silly[PATH_MAX + 32];
    struct statfs system;
    struct stat file;
    const int fd = (int)KERNEL(openat, folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    const bool is_on_nfs = fd >= 0 && KERNEL(fstat, fd, &file) == 0 && S_ISREG(file.st_mode) &&
                           fstatfs(fd, &system) == 0 && system.f_type == NFS_SUPER_MAGIC &&
                           readlink(link, path, sizeof path - 1) > 0;
    if (fd >= 0)
        close(fd);
    if (!is_on_nfs || !is_held(path))
        return false;
    snprintf(silly, sizeof silly, "%.*s/.nfs%jx", (int)(strrchr(path, '/') - path), path,
             (uintmax_t)file.st_ino);
    return KERNEL(renameat2, AT_FDCWD, path, AT_FDCWD, silly, 0) == 0;
}

EXPORTED int unlinkat(int folder, const char *name, int flags)
{
    return rename_if_held(folder, name) ? 0 : (int)KERNEL(unlinkat, folder, name, flags);
}

EXPORTED int unlink(const char *name)
{
    return rename_if_held(AT_FDCWD, name) ? 0 : (int)KERNEL(unlinkat, AT_FDCWD, name, 0);
}

static int rename_over(int from_folder, const char *from, int to_folder, const char *to, unsigned flags)
{
    if (flags == 0)
        rename_if_held(to_folder, to);
    return (int)KERNEL(renameat2, from_folder, from, to_folder, to, flags);
}

EXPORTED int renameat2(int from_folder, const char *from, int to_folder, const char *to, unsigned flags)
{
    return rename_over(from_folder, from, to_folder, to, flags);
}

EXPORTED int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
    return rename_over(from_folder, from, to_folder, to, 0);
}

EXPORTED int rename(const char *from, const char *to)
{
    return rename_over(AT_FDCWD, from, AT_FDCWD, to, 0);
}

/* MPI_File_delete goes this way. */
EXPORTED long syscall(long number, ...)
{
    long words[6];
    va_list arguments;

    va_start(arguments, number);
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    if (number == SYS_unlinkat && rename_if_held((int)words[0], (const char *)words[1]))
        return 0;
    return real_syscall()(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
