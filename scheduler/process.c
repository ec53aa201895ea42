#include "scheduler/process.h"

#include <dirent.h>
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int affinity(int pid, struct cpus *cpus)
{
    return sched_getaffinity(pid, sizeof *cpus, (cpu_set_t *)cpus) == 0 ? 0 : -errno;
}

static DIR *open_threads(int pid)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/task", pid);
    return opendir(path);
}

/* Returns the id of the next thread, or 0 after the last. */
static int next_thread(DIR *threads)
{
    for (const struct dirent *entry; (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            return (int)strtol(entry->d_name, NULL, 10);
    return 0;
}

static void move(int pid, const struct cpus *from, const struct cpus *to)
{
    DIR *threads = open_threads(pid);
    if (!threads)
        return;
    /* The second pass finds threads that were started, with the old affinity, during the first. */
    for (int pass = 0; pass < 2; pass++) {
        rewinddir(threads);
        for (int thread; (thread = next_thread(threads));) {
            struct cpus now;
            if (affinity(thread, &now) == 0 && cpus_equal(&now, from))
                (void)sched_setaffinity(thread, sizeof *to, (const cpu_set_t *)to);
        }
    }
    closedir(threads);
}

static size_t thread_count(int pid)
{
    DIR *threads = open_threads(pid);
    if (!threads)
        return 0;
    size_t count = 0;
    while (next_thread(threads))
        count++;
    closedir(threads);
    return count;
}

/* The first answer other than 0 that `judge` gives for a record of the file /proc/PID/`name`. */
static size_t search(int pid, const char *name, int delimiter, size_t (*judge)(const char *record))
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    char *record = NULL;
    size_t capacity = 0;
    size_t answer = 0;
    while (answer == 0 && getdelim(&record, &capacity, delimiter, file) > 0)
        answer = judge(record);
    free(record);
    (void)fclose(file);
    return answer;
}

static size_t threads_in_variable(const char *variable)
{
    static const char name[] = "OMP_NUM_THREADS=";
    return strncmp(variable, name, sizeof name - 1) == 0 ? strtoul(variable + sizeof name - 1, NULL, 10) : 0;
}

static size_t threads_in_mapping(const char *mapping)
{
    static const char *const runtimes[] = {"/libgomp",  "/libomp",    "/libiomp",
                                           "/libnvomp", "/libcraymp", "/libopenblas"};
    for (size_t i = 0; i < sizeof runtimes / sizeof *runtimes; i++)
        if (strstr(mapping, runtimes[i]))
            return THREADS_ONE_PER_CPU;
    return 0;
}

/* At MPI_Init the threads do not exist yet, so they cannot be counted. */
static size_t openmp_threads(int pid)
{
    size_t threads = search(pid, "environ", '\0', threads_in_variable);
    if (threads == 0)
        threads = search(pid, "maps", '\n', threads_in_mapping);
    return threads ? threads : 1;
}

const struct process_control linux_processes = {
    .affinity = affinity,
    .move = move,
    .thread_count = thread_count,
    .openmp_threads = openmp_threads,
};

void ask_for_short_slices(void)
{
    /* The kernel's `struct sched_attr`, which libc has had only since 2.41. */
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline, period;
    } attributes = {0};

    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.slice_ns = 100000;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

bool has_idle_core(void)
{
    FILE *file = fopen("/proc/loadavg", "re");
    long runnable = 0; /* The caller is among them. */

    if (!file)
        return true;
    if (fscanf(file, "%*s %*s %*s %ld", &runnable) != 1)
        runnable = 0;
    (void)fclose(file);
    return runnable <= sysconf(_SC_NPROCESSORS_ONLN);
}
