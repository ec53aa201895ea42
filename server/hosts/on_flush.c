#include "server/hosts/on_flush.h"

#include "common/fatal.h"
#include "server/runtime/disk.h"
#include "server/runtime/task.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

#define AT_A_TIME 4

struct arrival {
    const char *program;
    struct arrival *prev, *next;
    char path[];
};

struct on_flush {
    struct arrival *waiting;
    unsigned running;
    struct waiters idle;
    unsigned failures;
    char *first_failure;
};

void on_flush_start(struct server *server)
{
    server->on_flush = NEW(struct on_flush);
}

/* The launcher's variables would make an MPI program take itself for one of the servers. */
static char **own_environment(void)
{
    char **kept = NULL;
    size_t count = 0;

    for (char **entry = environ; *entry; entry++) {
        if (strncmp(*entry, "PMI", 3) != 0)
            APPEND(kept, count, *entry);
    }
    APPEND(kept, count, NULL);
    return kept;
}

/* The server ignores or blocks signals that the program should not. Returns an errno. */
static int spawn(struct arrival *arrival, pid_t *pid)
{
    char *const words[] = {(char *)arrival->program, arrival->path, NULL};
    char **environment = own_environment();
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t signals;

    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!error)
        error = posix_spawnp(pid, arrival->program, &actions, &attributes, words, environment);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    free((void *)environment);
    return error;
}

static int run_program(void *arg)
{
    struct arrival *arrival = arg;
    int status = -1;
    pid_t pid;
    const int error = spawn(arrival, &pid);

    if (error)
        return explain(
            -EIO,
            "cannot run %s for %s, which is on disk: %s. UNIVISTOR_ON_FLUSH names one program, without "
            "arguments.",
            arrival->program, arrival->path, error_text(-error));
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    /* The job may retire the file while the program works on it. */
    if (status == 0 || (access(arrival->path, F_OK) != 0 && errno == ENOENT))
        return 0;
    return explain(-EIO,
                   "%s, which UNIVISTOR_ON_FLUSH names, has failed for %s with %s %d. The file is on disk.",
                   arrival->program, arrival->path, WIFSIGNALED(status) ? "signal" : "exit status",
                   WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
}

static void work_off(void *arg)
{
    struct server *server = arg;
    struct on_flush *on_flush = server->on_flush;

    for (struct arrival *arrival; (arrival = on_flush->waiting);) {
        DL_DELETE(on_flush->waiting, arrival);
        const int error = disk_run(server, LANE_PROGRAMS, run_program, arrival);
        if (error) {
            const char *failure = explanation(error);

            if (on_flush->failures++ == 0)
                must_set_text(&on_flush->first_failure, failure);
            log_warning("%s", failure);
        }
        free(arrival);
    }
    on_flush->running--;
    task_wake_all(&on_flush->idle);
}

void on_flush_announce(struct server *server, const char *path)
{
    struct on_flush *on_flush = server->on_flush;

    if (!server->settings.on_flush[0])
        return;
    struct arrival *arrival = must_have(malloc(sizeof *arrival + strlen(path) + 1));
    arrival->program = server->settings.on_flush;
    memcpy(arrival->path, path, strlen(path) + 1);
    DL_APPEND(on_flush->waiting, arrival);
    if (on_flush->running < AT_A_TIME) {
        on_flush->running++;
        task_start(work_off, server);
    }
}

int on_await_programs(struct request *request, const struct await_programs_message *message)
{
    struct on_flush *on_flush = request->server->on_flush;

    while (on_flush->running > 0)
        task_wait(&on_flush->idle);
    if (!message->reports || on_flush->failures == 0)
        return 0;
    return explain(-ERR_PROGRAM_FAILED,
                   "UNIVISTOR_ON_FLUSH has failed for %u file%s on %s. The first:\n           %s",
                   on_flush->failures, on_flush->failures == 1 ? "" : "s", request->server->host,
                   on_flush->first_failure);
}
