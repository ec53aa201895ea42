/* posix_cases SCENARIO PATH: what a program may expect of POSIX and stdio on a captured file. It uses no MPI.
 */
#include "tests/programs/pattern.h"
#include "tests/programs/posix_check.h"

#include <aio.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wchar.h>

enum { THREADS = 4, RECORDS = 2000, RECORD_BYTES = 100, PIECE = 1 << 16 };

static int shared_fd;

/* A line of one letter, so that any tear shows. */
static void put_record(int fd, int letter)
{
    char record[RECORD_BYTES];

    memset(record, letter, sizeof record);
    record[RECORD_BYTES - 1] = '\n';
    REQUIRE(write(fd, record, sizeof record) == sizeof record);
}

static void *put_records(void *letter)
{
    for (int i = 0; i < RECORDS; i++)
        put_record(shared_fd, *(char *)letter);
    return NULL;
}

/* With DEMOTE set, a mapping is made while they write. */
static void threads(void)
{
    pthread_t writers[THREADS];

    shared_fd = open(path, O_RDWR | O_CREAT | (getenv("APPEND") ? O_APPEND : 0), 0666);
    for (int i = 0; i < THREADS; i++)
        REQUIRE(pthread_create(&writers[i], NULL, put_records, (char *)&"abcd"[i]) == 0);
    while (lseek(shared_fd, 0, SEEK_CUR) < RECORDS * RECORD_BYTES / 2)
        sched_yield();
    REQUIRE(!getenv("DEMOTE") || mmap(NULL, 1, PROT_READ, MAP_SHARED, shared_fd, 0) != MAP_FAILED);
    for (int i = 0; i < THREADS; i++)
        pthread_join(writers[i], NULL);
    REQUIRE(close(shared_fd) == 0);
}

/* Its letter goes by its rank. It also reads the end of the file, which must always be a whole record. */
static void appender(void)
{
    const char *rank = getenv("PMI_RANK");
    const int letter = 'a' + (rank ? atoi(rank) : 0);
    const int fd = open(path, O_RDWR | O_CREAT | O_APPEND, 0666);
    char last[RECORD_BYTES];

    for (int i = 0; i < RECORDS / 4; i++) {
        put_record(fd, letter);
        const off_t end = lseek(fd, 0, SEEK_CUR);
        REQUIRE(end % RECORD_BYTES == 0 && pread(fd, last, sizeof last, end - RECORD_BYTES) == sizeof last &&
                *last == letter);
        if (getenv("DEMOTE") && letter == 'a' && i == RECORDS / 8)
            REQUIRE(mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0) != MAP_FAILED);
    }
    REQUIRE(close(fd) == 0);
}

static void append_until_killed(void)
{
    const int fd = open(path, O_WRONLY | O_CREAT | O_APPEND, 0666);
    timer_t timer;

    put_record(fd, 'k');
    REQUIRE(timer_create(CLOCK_MONOTONIC,
                         &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL},
                         &timer) == 0);
    REQUIRE(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 20000000}, NULL) == 0);
    for (;;)
        put_record(fd, 'k');
}

static atomic_int handled;

static void write_in_handler(int number)
{
    const int saved = errno;
    struct stat status;

    (void)number;
    put_record(shared_fd, 'h');
    REQUIRE(fstat(shared_fd, &status) == 0 && close(open(path, O_RDONLY)) == 0);
    handled++;
    errno = saved;
}

/* Prints how many records there should be. */
static void handler(void)
{
    int count = 0;

    shared_fd = open(path, O_WRONLY | O_CREAT | (getenv("APPEND") ? O_APPEND : 0), 0666);
    put_record(shared_fd, 'm');
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = write_in_handler, .sa_flags = SA_RESTART}, NULL);
    for (int seen = -1; handled < 50; count++) {
        if (seen != handled) {
            seen = handled;
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 200}, NULL);
        }
        put_record(shared_fd, 'm');
    }
    signal(SIGALRM, SIG_IGN);
    printf("%d\n", 1 + count + handled);
}

static void children(void)
{
    char *words[] = {"sh", "-c", "printf spawn", NULL};
    posix_spawn_file_actions_t actions;
    char command[64];
    pid_t child;
    int fd = create();

    put(fd, "parent ");
    if ((child = fork()) == 0) {
        put(fd, "child ");
        _exit(0);
    }
    REQUIRE(await_child(child) == 0);
    put(fd, "parent");
    expect(fd, "parent child parent");

    REQUIRE(close(fd) == 0 && is_captured(fd = create()));
    put(fd, "parent ");
    if ((child = vfork()) == 0) { /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
        dup2(fd, STDOUT_FILENO);  /* NOLINT(clang-analyzer-unix.Vfork) */
        close(fd);
        execlp("printf", "printf", "vfork ", (char *)NULL);
        _exit(1);
    }
    REQUIRE(await_child(child) == 0);
    put(fd, "parent");
    expect(fd, "parent vfork parent");

    REQUIRE(close(fd) == 0 && is_captured(fd = create()));
    snprintf(command, sizeof command, "printf system >&%d", fd);
    REQUIRE(system(command) == 0);
    expect(fd, "system");

    REQUIRE(close(fd) == 0 && is_captured(fd = create()) && fcntl(fd, F_SETFD, FD_CLOEXEC) == 0);
    REQUIRE(system("true") == 0 && is_captured(fd));
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fd, STDOUT_FILENO);
    REQUIRE(posix_spawnp(&child, "sh", &actions, NULL, words, environ) == 0 && await_child(child) == 0);
    expect(fd, "spawn");

    REQUIRE(close(fd) == 0 && is_captured(fd = create()));
    put(fd, "before ");
    snprintf(command, sizeof command, "printf after >&%d", fd);
    execlp("sh", "sh", "-c", command, (char *)NULL);
    fail("execlp", __LINE__);
}

static int fresh(int old)
{
    REQUIRE(old < 0 || close(old) == 0);
    const int fd = create();
    REQUIRE(is_captured(fd));
    put(fd, "cached");
    return fd;
}

static int pass_through_socket(int fd)
{
    char control[CMSG_SPACE(sizeof fd)] __attribute__((aligned(8))) = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){(char[]){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    int ends[2];

    *CMSG_FIRSTHDR(&message) = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &fd, sizeof fd);
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && sendmsg(ends[0], &message, 0) == 1 &&
            recvmsg(ends[1], &message, 0) == 1);
    memcpy(&fd, CMSG_DATA((struct cmsghdr *)control), sizeof fd);
    return fd;
}

static void demotions(void)
{
    char got[8] = "";
    int ends[2];
    int fd = fresh(-1);

    REQUIRE(pipe(ends) == 0 && sendfile(ends[1], fd, &(off_t){0}, 6) == 6 && read(ends[0], got, 6) == 6 &&
            !strcmp(got, "cached"));
    fd = fresh(fd);
    REQUIRE(splice(fd, &(off64_t){1}, ends[1], NULL, 5, 0) == 5 && read(ends[0], got, 5) == 5 &&
            !strcmp(got, "achedd"));
    fd = fresh(fd);
    struct pollfd ready = {.fd = fd, .events = POLLIN};
    REQUIRE(poll(&ready, 1, 0) == 1 && ready.revents == POLLIN);
    fd = fresh(fd);
    const int passed = pass_through_socket(fd);
    put(passed, " passed");
    put(fd, " own");
    expect(fd, "cached passed own");
    close(passed);
    fd = fresh(fd);
    REQUIRE(syscall(SYS_write, fd, " raw", 4) == 4);
    expect(fd, "cached raw");
    fd = fresh(fd);
    REQUIRE(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 3, 3) == 0 ||
            (errno == EOPNOTSUPP && ftruncate(fd, 3) == 0));
    expect(fd, "cac");

    fd = fresh(fd);
    FILE *stream = fdopen(fd, "r+");
    REQUIRE(stream && fwprintf(stream, L" %ls", L"wide") == 5 && fflush(stream) == 0);
    expect(fd, "cached wide");
    REQUIRE(fclose(stream) == 0 && (stream = fopen(path, "w")) && is_captured(fileno(stream)) &&
            fputs("kept", stream) >= 0);
    REQUIRE(freopen(path, "r", stream) == stream && fgetwc(stream) == L'k' && fclose(stream) == 0);

    fd = fresh(-1);
    struct aiocb request = {.aio_fildes = fd, .aio_offset = 6, .aio_buf = " aio", .aio_nbytes = 4};
    REQUIRE(aio_write(&request) == 0 && aio_suspend((const struct aiocb *[]){&request}, 1, NULL) == 0 &&
            aio_return(&request) == 4);
    expect(fd, "cached aio");

    fd = fresh(fd);
    REQUIRE(unlink(path) == 0);
    put(fd, " nameless");
    const char *mapped = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);
    REQUIRE(mapped != MAP_FAILED && strcmp(mapped, "cached nameless") == 0);
}

/* A mapping outlives its descriptor, and has to show what a later open writes. */
static void mapping(void)
{
    int fd = fresh(-1);
    char *mapped = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    REQUIRE(mapped != MAP_FAILED && close(fd) == 0 && (fd = open(path, O_RDWR)) >= 0);
    put(fd, "C");
    mapped[1] = 'A';
    REQUIRE(strcmp(mapped, "CAched") == 0);
    expect(fd, "CAched");
    REQUIRE(munmap(mapped, 1) == 0);
    fresh(fd);
}

/* libc makes this call itself. */
static void unseen(void)
{
    const int fd = fresh(-1);

    stdout->_fileno = fd;
    REQUIRE(fputs("lost?", stdout) >= 0 && fflush(stdout) == EOF && errno == EBADF);
    expect(fd, "cached");
}

static void descriptors(void)
{
    const int lowest = dup(0);
    const int next = dup(0);
    char link[32];
    int ends[2];

    close(lowest);
    close(next);
    int fd = fresh(-1);
    REQUIRE(fd == lowest && dup(0) == next);
    for (int other = fd + 1; other < 2000; other++)
        close(other);
    REQUIRE(syscall(436, fd + 1, ~0U, 0) == 0 || errno == ENOSYS); /* close_range */
    put(fd, " still");
    REQUIRE(syscall(SYS_close, fd) == 0 && pipe(ends) == 0 && ends[0] == fd);
    REQUIRE(write(ends[0], "wrong", 5) == -1);
    fd = open(path, O_RDONLY);
    snprintf(link, sizeof link, "/dev/fd/%d", fd);
    const int again = open(link, O_RDWR | O_APPEND);
    put(again, " linked");
    expect(fd, "cached still linked");
    REQUIRE(is_captured(fd));

    char name[] = "f.XXXXXX";
    fd = mkstemp(name);
    REQUIRE(is_captured(fd) && unlink(name) == 0);
    fd = open("f.read-only", O_RDWR | O_CREAT | O_EXCL, 0444);
    put(fd, "cached");
    REQUIRE(is_captured(fd) && mmap(NULL, 1, PROT_WRITE, MAP_SHARED, fd, 0) != MAP_FAILED);
}

/* Three quarters of the limit stay the program's. */
static void many_files(void)
{
    enum { LIMIT = 128, FILES = LIMIT / 4 * 3 - 8 };
    char name[32];
    int fds[FILES];

    REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}) == 0);
    for (int i = 0; i < FILES; i++) {
        snprintf(name, sizeof name, "%s%d", path, i);
        put(fds[i] = open(name, O_RDWR | O_CREAT, 0666), name);
        expect(fds[i], name);
    }
    REQUIRE(is_captured(fds[0]) && !is_captured(fds[FILES - 1]));
}

static bool outsider_gets(const char *test)
{
    char command[256];

    snprintf(command, sizeof command,
             "LD_PRELOAD= python3 -c 'import fcntl; fcntl.%s(open(\"%s\", \"r+\"), fcntl.LOCK_EX | "
             "fcntl.LOCK_NB)' 2>/dev/null",
             test, path);
    return system(command) == 0;
}

static void locks(void)
{
    const int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);

    put(fd, "cached");
    REQUIRE(flock(fd, LOCK_EX) == 0 && !outsider_gets("flock") && flock(fd, LOCK_UN) == 0 &&
            outsider_gets("flock"));
    REQUIRE(fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0 && !outsider_gets("lockf"));
    const int second = open(path, O_RDONLY | O_CLOEXEC);
    REQUIRE(is_captured(fd) && is_captured(second) && !outsider_gets("lockf"));
    REQUIRE(close(dup(fd)) == 0 && outsider_gets("lockf"));
    REQUIRE(lockf(fd, F_LOCK, 1) == 0 && mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0) != MAP_FAILED &&
            !outsider_gets("lockf"));
    REQUIRE(close(second) == 0 && outsider_gets("lockf"));
}

static void write_last(void)
{
    put(shared_fd, " handler");
}

/* HOW says how it ends. */
static void unclosed(void)
{
    const char *how = getenv("HOW");
    FILE *stream = fopen(path, "w");

    REQUIRE(how && stream && is_captured(shared_fd = fileno(stream)));
    put(shared_fd, "written");
    atexit(write_last);
    fputs(" buffered", stream);
    if (strcmp(how, "_exit") == 0)
        _exit(0);
    if (strcmp(how, "failure") == 0)
        exit(1);
    if (strcmp(how, "kill") == 0)
        raise(SIGKILL);
}

static void touches(void)
{
    for (int i = 0; i < 50; i++) {
        const int fd = create();
        struct stat before;
        struct stat after;

        REQUIRE(fstat(fd, &before) == 0 && futimens(fd, (struct timespec[2]){{1, 0}, {1, 0}}) == 0);
        REQUIRE(futimens(fd, NULL) == 0 && fstat(fd, &after) == 0 && close(fd) == 0 && unlink(path) == 0);
        REQUIRE(after.st_mtim.tv_sec > before.st_mtim.tv_sec ||
                (after.st_mtim.tv_sec == before.st_mtim.tv_sec &&
                 after.st_mtim.tv_nsec >= before.st_mtim.tv_nsec));
    }
}

/* Writes a piece, says so by making ../ready, waits until that is gone, and writes another. */
static void interrupted(void)
{
    static char bytes[2 * PIECE];
    const int fd = create();

    pattern_fill(bytes, 1, 0, sizeof bytes);
    REQUIRE(write(fd, bytes, PIECE) == PIECE && mkdir("../ready", 0777) == 0);
    while (access("../ready", F_OK) == 0)
        usleep(10000);
    REQUIRE(write(fd, bytes + PIECE, PIECE) == PIECE && close(fd) == 0);
}

int main(int argc, char **argv)
{
    return run_posix_scenario(argc, argv,
                              (struct posix_scenario[]){SCENARIO(threads),
                                                        SCENARIO(appender),
                                                        SCENARIO(append_until_killed),
                                                        SCENARIO(handler),
                                                        SCENARIO(children),
                                                        SCENARIO(demotions),
                                                        SCENARIO(mapping),
                                                        SCENARIO(unseen),
                                                        SCENARIO(descriptors),
                                                        SCENARIO(many_files),
                                                        SCENARIO(locks),
                                                        SCENARIO(unclosed),
                                                        SCENARIO(interrupted),
                                                        SCENARIO(touches),
                                                        {0}});
}
