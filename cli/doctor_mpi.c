/* The findings on MPI. A program's name and the library's path reach the shell in variables, which need no
 * quoting. */
#include "cli/doctor.h"
#include "cli/installation.h"
#include "common/trial.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define PROGRAM "\"$UNIVISTOR_INTERNAL_PROGRAM\""
#define PRELOADED                                                                                            \
    "LD_LIBRARY_PATH=\"${UNIVISTOR_INTERNAL_LIBRARY%/*}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}\" "             \
    "LD_PRELOAD=libunivistor.so "
#define TRIAL(moment, arguments)                                                                             \
    "timeout 60 sh -c '" PRELOADED "ASAN_OPTIONS=verify_asan_link_order=0 " TRIAL_VARIABLE "=" moment        \
    " exec " PROGRAM arguments "' </dev/null 2>/dev/null | tr -s ' ' | grep -a ^" TRIAL_TAG

static bool serves(const char *library, const char *front)
{
    char path[2 * PATH_MAX];

    snprintf(path, sizeof path, "%.*s/univistor/libunivistor-%s.so", (int)(strrchr(library, '/') - library),
             library, front);
    return access(path, F_OK) == 0;
}

void exam_mpi(struct exam *exam)
{
    static const struct {
        const char *front;
        const char *name;
        const char *signs[3]; /* In the version text of its mpiexec. */
    } families[] = {{"pmpi-mpich", "the MPICH family", {"HYDRA", "Intel(R) MPI"}},
                    {"pmpi-openmpi", "Open MPI", {"Open MPI", "OpenRTE"}},
                    {"pmpi-abi", "the standard ABI", {NULL}}};
    char library[PATH_MAX];
    char version[256];
    char served[128] = "";
    const char *unserved = NULL;

    if (find_preload(exam->settings, library) != 0)
        return;
    first_line_of("mpiexec --version 2>/dev/null | head -n 2 | tr -s ' \\n' ' '", version, sizeof version);
    for (size_t i = 0; i < sizeof families / sizeof *families; i++) {
        const bool is_served = serves(library, families[i].front);

        if (is_served)
            snprintf(served + strlen(served), sizeof served - strlen(served), "%s%s", *served ? ", " : "",
                     families[i].name);
        for (const char *const *sign = families[i].signs; *sign && !is_served; sign++)
            unserved = strstr(version, *sign) ? families[i].name : unserved;
    }
    if (unserved)
        exam_find(exam, WARNING, "Add its mpicc to `scripts/setup --with-mpi`, or load another MPI's module.",
                  "mpiexec is of %s, but this installation serves %s.", unserved, served);
    else if (!*version)
        exam_find(exam, WARNING, "Load an MPI's module, unless srun starts your programs.",
                  "There is no mpiexec. This installation serves %s.", served);
    else
        exam_find(exam, FINE, NULL, "This installation serves %s.", served);
}

/* Finds the program or library that calls MPI_File_open, by having the loader bind every symbol and run
 * nothing. An MPI's own bindings for other languages do not count. */
static void find_user_of_mpi_io(char *file, size_t room)
{
    first_line_of("LD_DEBUG=bindings ldd -r " PROGRAM
                  " 2>&1 | grep -iE 'binding file .* symbol .(p?mpi_file_open|_ZN3MPI4File4Open)' | "
                  "sed 's/.*binding file //; s/ \\[0\\] to .*//; s|.*/||' | grep -vE "
                  "'^lib(mpi|fmpi|univistor|darshan)'",
                  file, room);
}

static void judge_served(struct exam *exam, const char *program, const char *front, const char *version,
                         bool is_python)
{
    char user[NAME_MAX + 1] = "";

    if (!is_python)
        find_user_of_mpi_io(user, sizeof user);
    if (is_python)
        exam_find(exam, FINE, NULL,
                  "What %s writes with MPI-IO is cached, by %s over %s. Its plain files are not.", program,
                  front, version);
    else if (*user)
        exam_find(exam, FINE, NULL, "%s is served by %s over %s. Its MPI-IO is in %s.", program, front,
                  version, user);
    else
        exam_find(exam, WARNING,
                  "Have it write with MPI-IO, parallel HDF5 or PnetCDF. All is well if a plugin of it does.",
                  "%s calls no MPI-IO, so nothing that it writes is cached. Its MPI, %s, can be served.",
                  program, version);
}

/* Starts the program, which the preloaded library ends early. The program must be sure to load that library:
 * any other would really run. */
static void try_program(struct exam *exam, const char *program)
{
    const bool is_python = fnmatch("python*([0-9.])?(t)", basename(program), FNM_EXTMATCH) == 0;
    char line[2048];
    char *rest = line;

    first_line_of(is_python ? TRIAL(TRIAL_AT_INIT, " -c \"from mpi4py import MPI\"")
                            : TRIAL(TRIAL_AT_START, ""),
                  line, sizeof line);
    strsep(&rest, "\t");

    const char *outcome = strsep(&rest, "\t");
    const char *version = strsep(&rest, "\t");

    if (!rest && is_python)
        exam_find(exam, WARNING, "Install mpi4py for it, or name the Python that the job uses.",
                  "%s cannot import mpi4py, so nothing that it writes is cached.", program);
    else if (!rest)
        exam_find(exam, PROBLEM, "Load the modules that it needs; `ldd` names what is missing.",
                  "%s does not start here.", program);
    else if (strcmp(outcome, TRIAL_NO_MPI) == 0)
        exam_find(exam, WARNING,
                  "Link an MPI dynamically, and write with MPI-IO. All is well if it loads one later.",
                  "%s links no shared MPI library, so nothing that it writes is cached.", program);
    else if (strcmp(outcome, TRIAL_REFUSED) == 0)
        exam_find(exam, PROBLEM, rest, "%s will do plain I/O. Its MPI is %s.", program, version);
    else
        judge_served(exam, program, outcome, version, is_python);
}

void exam_program(struct exam *exam, const char *program)
{
    char path[PATH_MAX];
    char line[PATH_MAX];
    struct stat status;

    setenv("UNIVISTOR_INTERNAL_PROGRAM", program, 1);
    first_line_of("command -v -- " PROGRAM, path, sizeof path);
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || access(path, X_OK) != 0) {
        exam_find(exam, PROBLEM, "Give the path of the MPI program.", "There is no program %s.", program);
        return;
    }
    if (find_preload(&(struct settings){0}, line) != 0)
        return;
    setenv("UNIVISTOR_INTERNAL_PROGRAM", path, 1);
    setenv("UNIVISTOR_INTERNAL_LIBRARY", line, 1);
    first_line_of(PRELOADED "ldd " PROGRAM " 2>/dev/null | grep 'libunivistor.so => /'", line, sizeof line);
    if (status.st_mode & (S_ISUID | S_ISGID) || getxattr(path, "security.capability", NULL, 0) >= 0)
        exam_find(exam, PROBLEM, "Run a copy without them.", "%s has privileges, so it ignores LD_PRELOAD.",
                  program);
    else if (!*line)
        exam_find(exam, WARNING, "Name the program that the script runs, or link it dynamically.",
                  "%s is a script or is linked statically. A static program is not cached.", program);
    else
        try_program(exam, program);
}
