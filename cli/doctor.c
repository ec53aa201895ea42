/* Looks at this node as the servers and an application would find it. */
#include "cli/doctor.h"

#include "cli/batch_system.h"
#include "cli/command.h"
#include "cli/connection.h"
#include "cli/installation.h"
#include "cli/output.h"
#include "common/instance.h"
#include "common/memory_limit.h"
#include "common/range.h"
#include "common/value.h"
#include "store/memory.h"
#include "store/record.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#define TMPFS_MAGIC 0x01021994

void exam_find(struct exam *exam, enum level level, const char *remedy, const char *format, ...)
{
    static const char *const levels[] = {"ok", "warning", "problem"};
    char text[EXPLANATION_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    json_array_append_new(exam->findings,
                          json_pack("{ss,ss,so,ss?}", "check", exam->topic, "level", levels[level], "finding",
                                    json_text(text), "remedy", remedy));
    exam->failed |= level == PROBLEM;
}

static void check_installation(struct exam *exam)
{
    char path[PATH_MAX];
    int error = find_server(path);

    if (!error)
        error = find_preload(exam->settings, path);
    if (error)
        exam_find(exam, PROBLEM, "Install it again.", "%s", explanation(error));
    else
        exam_find(exam, FINE, NULL, "Version " PACKAGE_VERSION ", which preloads %s.", path);
}

static void check_launcher(struct exam *exam)
{
    char *words;
    int error = batch_launcher(exam->settings, NULL, &words);

    if (error) {
        exam_find(exam, PROBLEM, "Set UNIVISTOR_LAUNCHER.", "%s", explanation(error));
        return;
    }
    if (!*words)
        exam_find(exam, FINE, NULL, "One server, on this node.");
    else if (getenv("SLURM_JOB_ID") && !getenv("SLURMD_NODENAME"))
        exam_find(exam, WARNING, "Use sbatch, or `srun --overlap --pty bash` first.",
                  "This shell may not be on one of the job's nodes.");
    else
        exam_find(exam, FINE, NULL, "%.200s", words);
    free(words);
}

/* Checks that the folder can be written, and puts its free bytes in `room`. Returns 0 or -errno. */
static int probe_folder(const char *folder, struct statfs *space, uint64_t *room)
{
    if (statfs(folder, space) != 0 || access(folder, W_OK | X_OK) != 0)
        return -errno;
    *room = (uint64_t)space->f_bavail * (uint64_t)space->f_bsize;
    return 0;
}

static void check_dram(struct exam *exam)
{
    const struct settings *settings = exam->settings;
    struct statfs space = {0};
    uint64_t room = 0;
    int error = probe_folder(settings->run_dir, &space, &room);

    if (error)
        exam_find(exam, PROBLEM, "Set UNIVISTOR_RUN_DIR to a memory file system.", "Cannot write in %s: %s.",
                  settings->run_dir, error_text(error));
    else if (space.f_type != TMPFS_MAGIC)
        exam_find(exam, WARNING, "Set UNIVISTOR_RUN_DIR to a tmpfs.", "%s is not in memory.",
                  settings->run_dir);
    else if (settings->dram_size > min_u64(room, memory_limit()))
        exam_find(exam, WARNING, "Lower UNIVISTOR_DRAM_SIZE.",
                  "The cache is to take %s, but only %s can be had.", size_text(settings->dram_size).text,
                  size_text(min_u64(room, memory_limit())).text);
    else if (room < memory_limit() / 16)
        exam_find(exam, WARNING,
                  "Enlarge it; in a container, with --shm-size. What does not fit goes to a slower tier.",
                  "%s has only %s free.", settings->run_dir, size_text(room).text);
    else
        exam_find(exam, FINE, NULL, "%s for the cache, of %s free in %s.",
                  size_text(settings->dram_size).text, size_text(room).text, settings->run_dir);
}

/* Tries to make a huge page in the way that the server does. */
static int make_huge_page(int fd)
{
    char *chunk = ftruncate(fd, CHUNK_BYTES) == 0 ? memory_map(fd, CHUNK_BYTES) : NULL;
    bool huge = true;

    if (!chunk)
        return -errno;
    int error = memory_prepare(fd, chunk, (struct range){0, 1}, &huge);
    munmap(chunk, CHUNK_BYTES);
    return error || huge ? error : -ENOTSUP;
}

static void check_huge_pages(struct exam *exam)
{
    int fd = open(exam->settings->run_dir, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    int error = fd < 0 ? -errno : make_huge_page(fd);

    if (fd >= 0)
        close(fd);
    if (!exam->settings->huge_pages)
        exam_find(exam, WARNING, "Set UNIVISTOR_HUGE_PAGES=on.", "They are turned off, which slows writes.");
    else if (error)
        exam_find(
            exam, WARNING,
            "It takes Linux 6.1, with /sys/kernel/mm/transparent_hugepage/shmem_enabled other than 'deny'.",
            "Cannot make one in %s (%s), which slows writes.", exam->settings->run_dir, error_text(error));
    else
        exam_find(exam, FINE, NULL, "They work in %s.", exam->settings->run_dir);
}

static void check_tier(struct exam *exam, const char *topic, const char *folder, uint64_t size)
{
    struct statfs space;
    uint64_t room = 0;
    int error = *folder ? probe_folder(folder, &space, &room) : 0;

    exam->topic = topic;
    if (!*folder)
        exam_find(exam, FINE, NULL, "Not in use: %s_dir is not set.", topic);
    else if (error)
        exam_find(exam, PROBLEM, "Create the folder, or name another.", "Cannot write in %s: %s.", folder,
                  error_text(error));
    else if (size > room)
        exam_find(exam, WARNING, "Lower its size, or free some space.",
                  "It is to take %s, but %s has only %s free.", size_text(size).text, folder,
                  size_text(room).text);
    else
        exam_find(exam, FINE, NULL, "%s free in %s.", size_text(room).text, folder);
}

static void check_working_folder(struct exam *exam)
{
    exam_file_system(exam, ".");
}

static void check_instance(struct exam *exam)
{
    const char *name = exam->settings->instance;
    struct client *client = NULL;
    char folder[PATH_MAX];
    int error = try_instance(exam->settings, &client);

    if (!error)
        exam_find(exam, FINE, NULL, "'%s' is running; servers: %d.", name, client_server_count(client));
    else if (error != -ECONNREFUSED)
        exam_find(exam, PROBLEM, "Stop its servers with the release that started them.", "%s",
                  explanation(error));
    else if (instance_folder(exam->settings, false, folder) == 0)
        exam_find(exam, WARNING, "Run `univistor recover`.", "'%s' is not running, but has left %s.", name,
                  folder);
    else
        exam_find(exam, FINE, NULL, "'%s' is not running.", name);
    client_disconnect(client);
}

void exam_print(const struct exam *exam)
{
    json_t *finding;
    size_t i;

    json_array_foreach (exam->findings, i, finding) {
        printf("%-8s %-13s %s\n", json_member_text(finding, "level"), json_member_text(finding, "check"),
               json_member_text(finding, "finding"));
        if (*json_member_text(finding, "remedy"))
            printf("%-22s %s\n", "", json_member_text(finding, "remedy"));
    }
}

static int run_doctor(struct invocation *invocation)
{
    static const struct {
        const char *topic;
        void (*check)(struct exam *exam);
    } checks[] = {
        {"installation", check_installation},
        {"mpi", exam_mpi},
        {"launcher", check_launcher},
        {"instance", check_instance},
        {"state", check_working_folder},
        {"huge pages", check_huge_pages},
        {"dram", check_dram},
    };
    const struct settings *settings = &invocation->settings;
    struct exam exam = {.settings = settings, .findings = json_array()};

    for (size_t i = 0; i < sizeof checks / sizeof *checks; i++) {
        exam.topic = checks[i].topic;
        checks[i].check(&exam);
    }
    check_tier(&exam, "ssd", settings->ssd_dir, settings->ssd_size);
    check_tier(&exam, "bb", settings->bb_dir, settings->bb_size);
    check_tier(&exam, "pfs", settings->pfs_dir[0] ? settings->pfs_dir : ".", 0);
    exam.topic = "program";
    for (char **program = invocation->arguments; *program; program++)
        exam_program(&exam, *program);
    if (flag_given(invocation, "json"))
        print_json(json_incref(exam.findings));
    else
        exam_print(&exam);
    json_decref(exam.findings);
    return exam.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command doctor_command = {
    .name = "doctor",
    .usage = "[PROGRAM...]",
    .summary = "Check this node, this folder and a program's MPI",
    .details = "Checks the MPI, the launcher, huge pages, the room in each tier and the file system of the "
               "working folder, and gives a remedy for each finding. Each PROGRAM is loaded as in a job, and "
               "ended before its `main`; "
               "Python imports mpi4py. It fails if one is a problem; a warning "
               "costs only speed or comfort.",
    .flags = {JSON_FLAG},
    .most_arguments = ANY_NUMBER,
    .run = run_doctor,
};
