#include "cli/batch_system.h"

#include "cli/installation.h"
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

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

static uint64_t count_in(const char *variable)
{
    const char *text = getenv(variable);
    uint64_t count = 0;

    return text && parse_count(text, &count) ? count : 0;
}

/* An overlapping step takes none of the slots or memory that the application's steps ask for. */
static void write_srun(FILE *out, uint64_t nodes)
{
    fprintf(out,
            "srun --overlap --whole --nodes=%ju --ntasks=%ju --ntasks-per-node=1 --cpu-bind=none "
            "--kill-on-bad-exit --export=ALL --job-name=univistor",
            (uintmax_t)nodes, (uintmax_t)nodes);
    /* Without a process manager, MPICH makes each server a world of its own. */
    if (!getenv("SLURM_MPI_TYPE"))
        fputs(" --mpi=pmi2", out);
}

/* A host file names a node once for each of its slots, or as NAME:SLOTS. */
static int write_mpiexec(FILE *out, const char *variable)
{
    const char *path = getenv(variable);
    struct text_file file;
    int error = text_file_open(path, GIB, &file);

    if (error)
        return explain(error, "cannot read %s, which %s names: %s.", path, variable, explanation(error));

    json_t *seen = json_object();

    /* Plain `mpiexec` may be another MPI's. */
    fprintf(out, "%s -hosts ", program_exists("mpiexec.hydra") ? "mpiexec.hydra" : "mpiexec");
    for (char *line; (line = text_file_next(&file));) {
        char *host = text_trim(line);

        host[strspn(host, HOST_CHARACTERS)] = '\0';
        if (!*host || json_object_get(seen, host))
            continue;
        fprintf(out, "%s%s", json_object_size(seen) > 0 ? "," : "", host);
        json_object_set_new(seen, host, json_true());
    }
    fprintf(out, " -ppn 1 -n %zu", json_object_size(seen));
    if (json_object_size(seen) == 0)
        error = explain(-EINVAL, "%s, which %s names, lists no host.", path, variable);
    json_decref(seen);
    text_file_close(&file);
    return error;
}

static int write_launcher(FILE *out, const struct settings *settings)
{
    static const char *const host_files[] = {"PBS_NODEFILE", "LSB_DJOB_HOSTFILE", "HYDRA_HOST_FILE"};
    uint64_t nodes = count_in("SLURM_JOB_NUM_NODES");

    if (settings->launcher[0]) {
        fputs(settings->launcher, out);
        return 0;
    }
    if (nodes > 0) {
        if (nodes > 1 || !getenv("SLURMD_NODENAME"))
            write_srun(out, nodes);
        return 0;
    }
    for (size_t i = 0; i < sizeof host_files / sizeof *host_files; i++) {
        const char *path = getenv(host_files[i]);

        if (path && *path)
            return write_mpiexec(out, host_files[i]);
    }
    return 0;
}

int batch_launcher(const struct settings *settings, char **words)
{
    size_t length;
    FILE *out = open_memstream(words, &length);

    if (!out)
        return -ENOMEM;

    int error = write_launcher(out, settings);

    if (fclose(out) != 0 && !error)
        error = -ENOMEM;
    if (error)
        free(*words);
    return error;
}

int batch_launcher_for(const struct settings *settings, const char *hosts, char **words)
{
    size_t count = 1;
    int length;

    if (settings->launcher[0])
        return batch_launcher(settings, words);
    if (hosts[strspn(hosts, HOST_CHARACTERS ",")])
        return -EINVAL;
    for (const char *comma = hosts; (comma = strchr(comma, ',')); comma++)
        count++;
    if (count_in("SLURM_JOB_NUM_NODES") > 0)
        length = asprintf(words, "srun --overlap --nodes=%zu --ntasks=%zu --nodelist=%s --export=ALL", count,
                          count, hosts);
    else
        length = asprintf(words, "%s -hosts %s -ppn 1 -n %zu",
                          program_exists("mpiexec.hydra") ? "mpiexec.hydra" : "mpiexec", hosts, count);
    return length < 0 ? -ENOMEM : 0;
}

bool parse_slurm_time(const char *text, double *seconds)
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
    uint64_t end = count_in("SLURM_JOB_END_TIME"); /* From Slurm 23.02 on. */
    char left[64];

    if (end > 0) {
        *seconds = (double)end - (double)time(NULL);
        return true;
    }
    if (count_in("SLURM_JOB_ID") == 0)
        return false;
    first_line_of("squeue --noheader --jobs=\"$SLURM_JOB_ID\" --format=%L 2>/dev/null", left, sizeof left);
    return parse_slurm_time(text_trim(left), seconds);
}
