#include "preload/trial.h"

#include "common/trial.h"
#include "preload/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void report_at(const char *moment)
{
    static struct host host;
    const char *asked = getenv(TRIAL_VARIABLE);

    if (!asked || strcmp(asked, moment) != 0)
        return;

    void *mpi = host_find_mpi();
    const char *outcome = TRIAL_NO_MPI;

    if (mpi) {
        host_load_front(&host, mpi);
        outcome = !host.front ? TRIAL_REFUSED : host.is_adio ? TRIAL_ADIO : TRIAL_PMPI;
    }
    dprintf(STDOUT_FILENO, "\n" TRIAL_TAG "\t%s\t%.200s\t%s\n", outcome, host.version, host.refusal);
    _exit(EXIT_SUCCESS);
}

__attribute__((constructor)) static void trial_at_start(void)
{
    report_at(TRIAL_AT_START);
}

void trial_at_init(void)
{
    report_at(TRIAL_AT_INIT);
}
