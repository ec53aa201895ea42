/* usage: random_names FOLDER REFERENCE SEED STEPS [pure] [progress=FILE]
 *
 * Makes random calls on names in FOLDER, each from a random rank. Every rank makes all of them in a folder of
 * its own, REFERENCE.RANK, and the outcomes have to agree. Both folders have to be alike at the start. With a
 * FOLDER of `-`, only the reference is made.
 *
 * With `pure` there is no call that needs a real file. With `progress`, each step is all or nothing at a
 * kill, and the file gets the number of steps that are done. With TRACE set, each step is printed. */
#include "tests/programs/pattern.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SLOTS 4
#define STEPS_IN_ONE_FOLDER 150
#define LARGE (300 << 10)
#define OLD_TIME 1000000000
#define OUTCOME_MAX 1024

/* How often each comes, and whether it needs a real file. */
/* clang-format off */
#define CALLS \
    CALL(open, 60, false) CALL(close, 50, false) CALL(write, 45, false) CALL(read, 20, false) \
    CALL(resize, 6, false) CALL(fstat, 10, false) CALL(fchmod, 3, false) CALL(mkdir, 30, false) \
    CALL(rmdir, 12, false) CALL(unlink, 20, false) CALL(rename, 35, false) CALL(stat, 25, false) \
    CALL(access, 6, false) CALL(chmod, 6, false) CALL(list, 15, false) CALL(glob, 4, false) \
    CALL(realpath, 4, false) CALL(truncate, 4, false) CALL(stream, 10, false) CALL(rest, 1, false) \
    CALL(times, 3, true) CALL(symlink, 2, true) CALL(link, 1, true) CALL(chdir, 1, true) \
    CALL(grow, 2, true)
/* clang-format on */

struct step {
    int call;
    int actor;
    int slot;
    unsigned number;
    char paths[2][64];
};

struct side {
    char top[PATH_MAX];
    int fds[SLOTS];
};

static struct {
    uint64_t state;
    bool is_pure;
    bool may_be_killed;
    int owners[SLOTS];
} run;

static char bytes[LARGE];

static unsigned below(unsigned bound)
{
    run.state = run.state * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(run.state >> 33) % bound;
}

/* What a call is given, and where it says what came of it. */
struct trial {
    const struct step *step;
    const char *top;
    int *fd;
    int folder; /* The paths are relative to it. */
    const char *path;
    const char *other;
    char whole[PATH_MAX + 64];
    FILE *out;
};

static long do_open(const struct trial *trial)
{
    static const int flags[] = {O_RDWR | O_CREAT,   O_WRONLY | O_CREAT | O_TRUNC,  O_RDWR | O_CREAT | O_EXCL,
                                O_RDWR | O_CREAT,   O_WRONLY | O_CREAT | O_APPEND, O_RDONLY,
                                O_RDWR | O_NOFOLLOW};
    static const mode_t permissions[] = {0666, 0666, 0600, 0444, 0755};
    const unsigned number = trial->step->number;
    struct stat status;

    if (*trial->fd >= 0)
        return 0;
    *trial->fd = openat(trial->folder, trial->path, flags[number % 7], permissions[number / 7 % 5]);
    if (*trial->fd < 0)
        return -1;
    if (fstat(*trial->fd, &status) != 0 || !S_ISDIR(status.st_mode))
        return 1;
    close(*trial->fd);
    *trial->fd = -1;
    return 2;
}

static long do_close(const struct trial *trial)
{
    const int fd = *trial->fd;

    *trial->fd = -1;
    return close(fd);
}

static long write_some(const struct trial *trial, size_t length)
{
    const unsigned number = trial->step->number;

    pattern_fill(bytes, 1 + (int)(number % 1000), 0, (int64_t)length);
    if (run.may_be_killed && lseek(*trial->fd, 0, SEEK_END) < 0)
        return -1;
    return run.may_be_killed || number % 3 ? write(*trial->fd, bytes, length)
                                           : pwrite(*trial->fd, bytes, length, number % 9000);
}

static long do_write(const struct trial *trial)
{
    return write_some(trial, 1 + trial->step->number % (1U << trial->step->number % 15));
}

static long do_grow(const struct trial *trial)
{
    return run.may_be_killed ? ftruncate(*trial->fd, LARGE) : write_some(trial, LARGE);
}

static long do_read(const struct trial *trial)
{
    const ssize_t got =
        pread(*trial->fd, bytes, sizeof bytes, trial->step->number % 2 ? 0 : trial->step->number % 5000);
    uint64_t sum = 0;

    for (ssize_t i = 0; i < got; i++)
        sum = sum * 31 + (unsigned char)bytes[i];
    fprintf(trial->out, "%jx", (uintmax_t)sum);
    return got;
}

static long do_resize(const struct trial *trial)
{
    return ftruncate(*trial->fd, trial->step->number % 20000);
}

static long describe(const struct trial *trial, int result, const struct stat *status)
{
    if (result == 0)
        fprintf(trial->out, "%o %u", status->st_mode, status->st_gid);
    if (result == 0 && S_ISREG(status->st_mode))
        fprintf(trial->out, " %jd %jd", (intmax_t)status->st_size,
                status->st_mtime > OLD_TIME ? -1 : (intmax_t)status->st_mtime);
    return result;
}

static long do_fstat(const struct trial *trial)
{
    struct stat status;

    return describe(trial, fstat(*trial->fd, &status), &status);
}

static long do_stat(const struct trial *trial)
{
    struct stat status;

    return describe(
        trial,
        fstatat(trial->folder, trial->path, &status, trial->step->number % 2 ? AT_SYMLINK_NOFOLLOW : 0),
        &status);
}

static mode_t some_permissions(const struct trial *trial)
{
    static const mode_t permissions[] = {0700, 0755, 0750, 0777, 0711, 0500, 0600, 0200};

    return permissions[trial->step->number % (run.is_pure ? 5 : 8)];
}

static long do_fchmod(const struct trial *trial)
{
    return fchmod(*trial->fd, some_permissions(trial));
}

static long do_chmod(const struct trial *trial)
{
    return fchmodat(trial->folder, trial->path, some_permissions(trial), 0);
}

static long do_mkdir(const struct trial *trial)
{
    return mkdirat(trial->folder, trial->path, trial->step->number % 4 ? 0777 : 0700);
}

static long do_rmdir(const struct trial *trial)
{
    return unlinkat(trial->folder, trial->path, AT_REMOVEDIR);
}

static long do_unlink(const struct trial *trial)
{
    return trial->step->number % 4 ? unlinkat(trial->folder, trial->path, 0) : remove(trial->whole);
}

/* POSIX leaves open which error a call gives if both of its paths have one. */
static long with_two_paths(const struct trial *trial, int result)
{
    const int error = errno;
    char folder[PATH_MAX];

    snprintf(folder, sizeof folder, "%s", trial->other);
    while (folder[strlen(folder) - 1] == '/')
        folder[strlen(folder) - 1] = '\0';
    strrchr(folder, '/') ? memcpy(strrchr(folder, '/'), "/.", 3) : memcpy(folder, ".", 2);
    errno = result != 0 && faccessat(trial->folder, folder, F_OK, 0) != 0 ? ENOENT : error;
    return result;
}

/* A folder that replaces another takes two steps in the cache. */
static long do_rename(const struct trial *trial)
{
    struct stat status;
    const bool is_folder = run.may_be_killed && lstat(trial->whole, &status) == 0 && S_ISDIR(status.st_mode);

    return with_two_paths(trial, renameat2(trial->folder, trial->path, trial->folder, trial->other,
                                           is_folder || trial->step->number % 5 == 0 ? RENAME_NOREPLACE : 0));
}

static long do_access(const struct trial *trial)
{
    return access(trial->whole, (int)(trial->step->number % 8));
}

static long do_list(const struct trial *trial)
{
    struct dirent **entries;
    const int count = scandirat(trial->folder, trial->path, &entries, NULL, alphasort);

    for (int i = 0; i < count; i++) {
        if (!strstr(entries[i]->d_name, ".univistor"))
            fprintf(trial->out, "%s:%d ", entries[i]->d_name, entries[i]->d_type);
        free(entries[i]);
    }
    if (count >= 0)
        free((void *)entries);
    return count < 0 ? -1 : 0;
}

static long do_glob(const struct trial *trial)
{
    char pattern[PATH_MAX + 80];
    glob_t found;

    snprintf(pattern, sizeof pattern, "%s/%.*s/*/*", trial->top, (int)strcspn(trial->step->paths[0], "/"),
             trial->step->paths[0]);
    const int result = glob(pattern, GLOB_MARK, NULL, &found);
    for (size_t i = 0; result == 0 && i < found.gl_pathc; i++)
        fprintf(trial->out, "%s ", found.gl_pathv[i] + strlen(trial->top));
    globfree(&found);
    return result;
}

static long do_realpath(const struct trial *trial)
{
    char *real = realpath(trial->whole, NULL);

    if (!real)
        return -1;
    fputs(real + strlen(trial->top), trial->out);
    free(real);
    return 0;
}

static long do_truncate(const struct trial *trial)
{
    return truncate(trial->whole, trial->step->number % 3000);
}

static long do_stream(const struct trial *trial)
{
    FILE *stream = run.may_be_killed ? NULL : fopen(trial->whole, trial->step->number % 2 ? "w" : "a");

    if (!stream)
        return run.may_be_killed ? 0 : -1;
    fprintf(stream, "%u\n", trial->step->number);
    return fclose(stream);
}

/* Long enough for a round to begin. */
static long do_rest(const struct trial *trial)
{
    return trial->folder == AT_FDCWD && !strchr(basename(trial->top), '.')
               ? usleep(trial->step->number % 80000)
               : 0;
}

static long do_times(const struct trial *trial)
{
    const struct timespec time = {.tv_sec = trial->step->number % OLD_TIME};

    return utimensat(trial->folder, trial->path, (struct timespec[]){time, time}, 0);
}

static long do_symlink(const struct trial *trial)
{
    static const char *const targets[] = {"a", "b", "c/a", "./b/"};

    return symlinkat(targets[trial->step->number % 4], trial->folder, trial->path);
}

static long do_link(const struct trial *trial)
{
    return with_two_paths(trial, linkat(trial->folder, trial->path, trial->folder, trial->other, 0));
}

static long do_chdir(const struct trial *trial)
{
    struct stat status;

    if (chdir(trial->whole) != 0)
        return -1;
    const long result = describe(trial, stat("a", &status), &status);
    const int error = errno;
    if (chdir("/") != 0)
        abort();
    errno = error;
    return result;
}

static const struct {
    const char *name;
    long (*make)(const struct trial *trial);
    unsigned weight;
    bool needs_real;
} calls[] = {
#define CALL(name, weight, needs_real) {#name, do_##name, weight, needs_real},
    CALLS
#undef CALL
};

static void draw_path(char path[64], int number)
{
    static const char *const endings[] = {"/", "/.", "/../a", "//b"};
    int length = snprintf(path, 64, "g%d",
                          number / STEPS_IN_ONE_FOLDER - (number >= STEPS_IN_ONE_FOLDER && below(12) == 0));

    for (unsigned depth = 1 + (below(2) ? 0 : 1 + below(4) / 3); depth > 0; depth--)
        length += snprintf(path + length, 64 - (size_t)length, "/%c", 'a' + below(depth > 1 ? 2 : 5));
    if (below(25) == 0)
        snprintf(path + length, 64 - (size_t)length, "%s", endings[below(run.is_pure ? 1 : 4)]);
}

static struct step draw_step(int number, int ranks)
{
    struct step step = {.slot = (int)below(SLOTS), .number = below(1U << 30)};

    do
        step.call = (int)below(sizeof calls / sizeof *calls);
    while (below(60) >= calls[step.call].weight || (run.is_pure && calls[step.call].needs_real));
    draw_path(step.paths[0], number);
    draw_path(step.paths[1], number);
    step.actor = (int)below(6) % ranks;
    while (number % STEPS_IN_ONE_FOLDER == 0 && calls[step.call].make != do_mkdir)
        step.call = (step.call + 1) % (int)(sizeof calls / sizeof *calls);
    if (number % STEPS_IN_ONE_FOLDER == 0)
        snprintf(step.paths[0], 64, "g%d", number / STEPS_IN_ONE_FOLDER);
    return step;
}

static bool uses_slot(const struct step *step)
{
    long (*const make)(const struct trial *) = calls[step->call].make;

    return make == do_open || make == do_close || make == do_write || make == do_read || make == do_resize ||
           make == do_fstat || make == do_fchmod || make == do_grow;
}

/* Some calls go by a descriptor of the first folder on their paths. */
static void take_step(struct side *side, const struct step *step, char outcome[OUTCOME_MAX])
{
    const size_t first = strcspn(step->paths[0], "/");
    struct trial trial = {step, side->top, &side->fds[step->slot], AT_FDCWD,
                          .out = fmemopen(outcome, OUTCOME_MAX, "w")};
    char other[sizeof trial.whole];

    snprintf(trial.whole, sizeof trial.whole, "%s/%.*s", side->top, (int)first, step->paths[0]);
    if (step->number % 11 == 0 && step->paths[0][first] &&
        strncmp(step->paths[0], step->paths[1], first + 1) == 0)
        trial.folder = open(trial.whole, O_RDONLY | O_DIRECTORY);
    snprintf(trial.whole, sizeof trial.whole, "%s/%s", side->top, step->paths[0]);
    snprintf(other, sizeof other, "%s/%s", side->top, step->paths[1]);
    trial.path = trial.folder == AT_FDCWD ? trial.whole : step->paths[0] + first + 1;
    trial.other = trial.folder == AT_FDCWD ? other : step->paths[1] + first + 1;
    const long result = calls[step->call].make(&trial);
    fprintf(trial.out, " = %ld %s", result, result < 0 ? strerror(errno) : "");
    fclose(trial.out);
    if (trial.folder >= 0)
        close(trial.folder);
}

static void begin_side(struct side *side, const char *folder)
{
    for (int slot = 0; slot < SLOTS; slot++)
        side->fds[slot] = -1;
    if (!realpath(folder, side->top))
        snprintf(side->top, sizeof side->top, "%s", folder);
}

int main(int argc, char **argv)
{
    static struct side tried;
    static struct side reference;
    char folder[PATH_MAX];
    int progress = -1;
    int rank;
    int ranks;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int i = 5; i < argc; i++) {
        run.is_pure |= strcmp(argv[i], "pure") == 0;
        if (strncmp(argv[i], "progress=", strlen("progress=")) == 0)
            progress = open(strchr(argv[i], '=') + 1, O_WRONLY | O_CREAT, 0666);
    }
    run.may_be_killed = progress >= 0;
    run.state = strtoull(argv[3], NULL, 10);
    snprintf(folder, sizeof folder, "%s.%d", argv[2], rank);
    begin_side(&tried, argv[1]);
    begin_side(&reference, folder);
    umask(027);
    for (int number = 0, steps = (int)strtol(argv[4], NULL, 10); number < steps; number++) {
        struct step step = draw_step(number, ranks);
        char expected[OUTCOME_MAX];
        char got[OUTCOME_MAX];

        if (uses_slot(&step) && reference.fds[step.slot] >= 0)
            step.actor = run.owners[step.slot];
        else if (uses_slot(&step))
            run.owners[step.slot] = step.actor;
        take_step(&reference, &step, expected);
        const bool acts = rank == step.actor && strcmp(argv[1], "-") != 0;
        if (acts)
            take_step(&tried, &step, got);
        if (acts && (getenv("TRACE") || strcmp(got, expected) != 0))
            printf("step %d, rank %d: %s %s %s, slot %d, %u:%s\n", number, rank, calls[step.call].name,
                   step.paths[0], step.paths[1], step.slot, step.number, got);
        fflush(stdout);
        if (acts && strcmp(got, expected) != 0) {
            printf("  but expected:%s\n", expected);
            fflush(stdout);
            MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
        }
        if (acts && progress >= 0 && pwrite(progress, &(int){number + 1}, sizeof(int), 0) < 0)
            abort();
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
