#include "cli/batch_system.h"

#include "cli/installation.h"
#include "common/fatal.h"
#include "common/log.h"
#include "common/range.h"
#include "common/text_file.h"
#include "common/value.h"

#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define VARIABLE_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

static bool servers_use_open_mpi(void)
{
    return strcmp(MPI_INTERFACE, "openmpi") == 0;
}

/* Before 22.05, an overlapping step shares only CPUs: the job's own steps would wait for our memory for ever.
 */
static int check_slurm_version(void)
{
    char line[64];

    first_line_of("srun --version 2>/dev/null", line, sizeof line);

    const char *number = strchr(line, ' ');
    const long year = number ? strtol(number, NULL, 10) : 0;

    if (year <= 0 || year >= 22)
        return 0;
    return explain(
        -ENOTSUP,
        "cannot start the servers with %s: the job's steps would wait behind them. It takes Slurm 22.05.\n"
        "           Or set UNIVISTOR_LAUNCHER to a command that starts them outside Slurm's steps.",
        line);
}

/* An overlapping step takes none of the slots or memory that the application's steps ask for. */
static int write_srun(FILE *out, uint64_t nodes)
{
    const char *type = getenv("SLURM_MPI_TYPE");

    fprintf(out,
            NODES_VARIABLE
            "=%ju srun --overlap --whole --nodes=%ju --ntasks=%ju --ntasks-per-node=1 --cpu-bind=none "
            "--kill-on-bad-exit --export=ALL --job-name=univistor",
            (uintmax_t)nodes, (uintmax_t)nodes, (uintmax_t)nodes);
    /* Without a process manager, each server is a world of its own. Inside a step, Slurm itself may say
     * "none". */
    if (!type || strcmp(type, "none") == 0)
        fprintf(out, " --mpi=%s", servers_use_open_mpi() ? "pmix" : "pmi2");
    return check_slurm_version();
}

/* A plain `mpiexec` may belong to another MPI than the servers', so a more specific name is preferred. */
static void write_mpiexec(FILE *out, const char *hosts, size_t count)
{
    fprintf(out, NODES_VARIABLE "=%zu ", count);
    if (servers_use_open_mpi())
        fprintf(out, "%s --host %s --map-by node --bind-to none -n %zu",
                access(SERVER_MPIEXEC, X_OK) == 0 ? SERVER_MPIEXEC : "mpiexec", hosts, count);
    else
        fprintf(out, "%s -hosts %s -ppn 1 -n %zu",
                program_exists("mpiexec.hydra") ? "mpiexec.hydra" : "mpiexec", hosts, count);
}

/* Open MPI's launcher passes only its own variables to other nodes. The values are left to the shell. */
static void write_settings(FILE *out)
{
    if (!servers_use_open_mpi() || ftell(out) == 0)
        return;
    fputs(" env", out);
    for (char **entry = environ; *entry; entry++) {
        const int length = (int)strspn(*entry, VARIABLE_CHARACTERS);

        if ((*entry)[length] == '=' && is_setting_variable(*entry))
            fprintf(out, " ${%.*s+\"%.*s=$%.*s\"}", length, *entry, length, *entry, length, *entry);
    }
}

/* A host file names a node once for each of its slots, or as NAME:SLOTS. */
static int write_for_host_file(FILE *out, const char *variable)
{
    const char *path = getenv(variable);
    struct text_file file;
    int error = text_file_open(path, GIB, &file);

    if (error)
        return explain(error, "cannot read %s, which %s names: %s.", path, variable, explanation(error));

    json_t *seen = json_object();
    char *hosts = must_have(calloc(strlen(file.text) + 2, 1));
    char *end = hosts;

    for (char *line; (line = text_file_next(&file));) {
        char *host = text_trim(line);

        host[strspn(host, HOST_CHARACTERS)] = '\0';
        if (!*host || json_object_get(seen, host))
            continue;
        end = stpcpy(stpcpy(end, end > hosts ? "," : ""), host);
        json_object_set_new(seen, host, json_true());
    }
    write_mpiexec(out, hosts, json_object_size(seen));
    if (json_object_size(seen) == 0)
        error = explain(-EINVAL, "%s, which %s names, lists no host.", path, variable);
    free(hosts);
    json_decref(seen);
    text_file_close(&file);
    return error;
}

static int write_for_job(FILE *out)
{
    static const char *const host_files[] = {"PBS_NODEFILE", "LSB_DJOB_HOSTFILE", "HYDRA_HOST_FILE"};
    uint64_t nodes = count_in_variable("SLURM_JOB_NUM_NODES");

    if (nodes > 0)
        return nodes > 1 || !getenv("SLURMD_NODENAME") ? write_srun(out, nodes) : 0;
    for (size_t i = 0; i < sizeof host_files / sizeof *host_files; i++) {
        const char *path = getenv(host_files[i]);

        if (path && *path)
            return write_for_host_file(out, host_files[i]);
    }
    return 0;
}

static int write_for_hosts(FILE *out, const char *hosts)
{
    size_t count = 1;

    if (hosts[strspn(hosts, HOST_CHARACTERS ",")])
        return -EINVAL;
    for (const char *comma = hosts; (comma = strchr(comma, ',')); comma++)
        count++;
    if (count_in_variable("SLURM_JOB_NUM_NODES") > 0)
        fprintf(out, "srun --overlap --nodes=%zu --ntasks=%zu --nodelist=%s --export=ALL", count, count,
                hosts);
    else
        write_mpiexec(out, hosts, count);
    return 0;
}

int batch_launcher(const struct settings *settings, const char *hosts, char **words)
{
    size_t length;
    FILE *out = open_memstream(words, &length);
    int error = 0;

    if (!out)
        return -ENOMEM;
    if (settings->launcher[0])
        fputs(settings->launcher, out);
    else
        error = hosts ? write_for_hosts(out, hosts) : write_for_job(out);
    write_settings(out);
    if (fclose(out) != 0 && !error)
        error = -ENOMEM;
    if (error)
        free(*words);
    return error;
}

/* Reads Slurm's [[DAYS-]HOURS:]MINUTES:SECONDS. */
static bool parse_slurm_time(const char *text, double *seconds)
{
    double total = 0;

    for (char *end; *text >= '0' && *text <= '9'; text = end + 1) {
        total += (double)strtoul(text, &end, 10);
        if (!*end) {
            *seconds = total;
            return true;
        }
        if (*end != '-' && *end != ':')
            break;
        total *= *end == '-' ? 24 : 60;
    }
    return false;
}

bool batch_time_left(double *seconds)
{
    uint64_t end = count_in_variable("SLURM_JOB_END_TIME"); /* Slurm sets it from 23.02 on. */
    char left[64];

    if (end > 0) {
        *seconds = (double)end - (double)time(NULL);
        return true;
    }
    if (count_in_variable("SLURM_JOB_ID") == 0)
        return false;
    first_line_of("squeue --noheader --jobs=\"$SLURM_JOB_ID\" --format=%L 2>/dev/null", left, sizeof left);
    return parse_slurm_time(text_trim(left), seconds);
}
