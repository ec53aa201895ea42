/* The page of `run --report`: one HTML file that needs no other, and has no script. */
#pragma once

#include "cli/timeline.h"

#include <stdio.h>

struct run_facts {
    char **command;
    const struct settings *settings;
    double program_seconds; /* Until the program ended, */
    double seconds;         /* and until the last flush or the recovery had. */
    int program_status;
    bool was_recovered;  /* The servers died. */
    const char *failure; /* Why not all files arrived, or NULL. */
};

void report_page_write(FILE *out, const struct run_facts *run, const struct timeline *timeline);
