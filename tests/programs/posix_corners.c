/* posix_corners SCENARIO PATH: captured files beside other descriptors, at the process's limits, and in calls
 * that are cut short. */
#include "tests/programs/posix_check.h"

#include <execinfo.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <wchar.h>

enum { SMALL_STACK = 12 << 10, GUARD_BYTES = 64 << 10 };

static int shared_fd;
static sigjmp_buf way_out;

/* "other" matches no pattern. */
static void other_names(void)
{
    for (int is_captured_first = 0; is_captured_first <= 1; is_captured_first++) {
        const char *const names[] = {"other", path, "other"};
        const int first = open(names[is_captured_first], O_RDWR | O_CREAT | O_EXCL | O_APPEND, 0666);

        REQUIRE(is_captured(first) == is_captured_first);
        put(first, "1");
        REQUIRE(rename(names[is_captured_first], names[is_captured_first + 1]) == 0);
        const int second = open(names[is_captured_first + 1], O_RDWR | O_APPEND);
        put(second, "2");
        put(first, "3");
        put(second, "4");
        expect(first, "1234");
        expect(second, "1234");
        REQUIRE(close(first) == 0 && close(second) == 0 && unlink(names[is_captured_first + 1]) == 0);
    }
}

static void open_another_file(int number)
{
    (void)number;
    close(open("other", O_WRONLY | O_CREAT, 0666));
}

static void small_stack(void)
{
    char *memory =
        mmap(NULL, GUARD_BYTES + SMALL_STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    REQUIRE(memory != MAP_FAILED && mprotect(memory, GUARD_BYTES, PROT_NONE) == 0);
    REQUIRE(sigaltstack(&(stack_t){.ss_sp = memory + GUARD_BYTES, .ss_size = SMALL_STACK}, NULL) == 0);
    REQUIRE(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = open_another_file, .sa_flags = SA_ONSTACK},
                      NULL) == 0);
    put(create(), "cached");
    REQUIRE(raise(SIGUSR1) == 0 && unlink("other") == 0);
}

static void *write_forever(void *unused)
{
    while (pwrite(shared_fd, "x", 1, 0) == 1)
        continue;
    return unused;
}

static void *await_lock(void *unused)
{
    fcntl(shared_fd, F_OFD_SETLKW, &(struct flock){.l_type = F_WRLCK, .l_len = 1});
    return unused;
}

static void start_and_cancel(void *(*work)(void *))
{
    pthread_t thread;
    void *result;

    REQUIRE(pthread_create(&thread, NULL, work, NULL) == 0 && usleep(50000) == 0);
    REQUIRE(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
}

static void cancellation(void)
{
    shared_fd = create();
    const int other = open(path, O_RDWR);

    put(shared_fd, "x");
    start_and_cancel(write_forever);
    REQUIRE(fcntl(other, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_len = 1}) == 0 &&
            flock(shared_fd, LOCK_EX) == 0);
    start_and_cancel(await_lock);
    REQUIRE(is_captured(shared_fd) && close(shared_fd) == 0 && flock(other, LOCK_EX | LOCK_NB) == 0);
}

static void jump_out(int number)
{
    siglongjmp(way_out, number);
}

static void exit_well(int number)
{
    (void)number;
    exit(0);
}

/* The signal is sure to come in the middle of the write, since it is that of its buffer. */
static void interrupt_a_write(void (*handler)(int))
{
    shared_fd = create();
    put(shared_fd, "before");
    signal(SIGSEGV, handler);
    if (!sigsetjmp(way_out, 1))
        REQUIRE(pwrite(shared_fd, mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, 6) == 0);
}

static void *write_once(void *unused)
{
    put(shared_fd, " after");
    return unused;
}

static void jump_from_handler(void)
{
    pthread_t thread;

    interrupt_a_write(jump_out);
    REQUIRE(pthread_create(&thread, NULL, write_once, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void exit_from_handler(void)
{
    interrupt_a_write(exit_well);
}

static void no_descriptors_left(void)
{
    int fds[3];

    REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){128, 128}) == 0);
    for (int i = 0; i < 3; i++) {
        put(fds[i] = open(path, O_RDWR | O_CREAT | O_APPEND, 0666), "p");
        REQUIRE(is_captured(fds[i]));
    }
    while (dup(STDERR_FILENO) >= 0)
        continue;
    const pid_t child = fork();
    for (int i = 0; child == 0 && i < 3; i++)
        put(fds[i], "c");
    if (child == 0)
        _exit(0);
    REQUIRE(await_child(child) == 0 && flock(fds[0], LOCK_EX) == 0);
    expect(fds[0], "pppccc");
}

static void size_limit(void)
{
    signal(SIGXFSZ, SIG_IGN);
    REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, 4096}) == 0);
    for (int call = 0; call < 4; call++) {
        const int fd = open(path, O_RDWR | O_CREAT | (call == 0 ? O_APPEND : 0), 0666);
        static char bytes[5000];

        put(fd, "cached");
        REQUIRE(is_captured(fd));
        REQUIRE(call < 2    ? write(fd, bytes, sizeof bytes) == 4090
                : call == 2 ? pwrite(fd, bytes, 1, 4096) == -1 && errno == EFBIG
                            : ftruncate(fd, 4097) == -1 && errno == EFBIG);
        REQUIRE(close(fd) == 0 && unlink(path) == 0);
    }
}

static void watcher(void)
{
    const int fd = create();
    struct pollfd queue = {.fd = inotify_init(), .events = POLLIN};

    REQUIRE(is_captured(fd) && inotify_add_watch(queue.fd, path, IN_MODIFY) >= 0);
    put(fd, "seen");
    REQUIRE(poll(&queue, 1, 0) == 1);
}

static void writes_inside_libc(void)
{
    void *frame;
    int fd = create();

    backtrace_symbols_fd(&frame, backtrace(&frame, 1), fd);
    REQUIRE(lseek(fd, 0, SEEK_END) > 0 && close(fd) == 0 && unlink(path) == 0);
    REQUIRE((stdout = fopen(path, "w+")) && is_captured(fd = fileno(stdout)));
    REQUIRE(wprintf(L"%d wide", 1) == 6 && fflush(stdout) == 0);
    expect(fd, "1 wide");
}

static void another_user(void)
{
    const int fd = create();

    put(fd, "root");
    REQUIRE(is_captured(fd) && setuid(1) == 0 && flock(fd, LOCK_EX) == 0 && dprintf(fd, " and user") == 9);
    expect(fd, "root and user");
}

int main(int argc, char **argv)
{
    return run_posix_scenario(argc, argv,
                              (struct posix_scenario[]){SCENARIO(other_names),
                                                        SCENARIO(small_stack),
                                                        SCENARIO(cancellation),
                                                        SCENARIO(jump_from_handler),
                                                        SCENARIO(exit_from_handler),
                                                        SCENARIO(no_descriptors_left),
                                                        SCENARIO(size_limit),
                                                        SCENARIO(watcher),
                                                        SCENARIO(writes_inside_libc),
                                                        SCENARIO(another_user),
                                                        {0}});
}
