/* `run --report`: samples the instance's status on a thread while the run lasts, and then writes the page.
 * Every call but the first takes NULL for a run without a report, and does nothing. */
#pragma once

#include "common/settings.h"

struct run_report;

/* Creates the file at once, so that a wrong path costs no run. An earlier page stays until the end. */
int run_report_open(const char *path, struct run_report **report);

/* The servers are up, and the program is about to start. */
void run_report_begin(struct run_report *report, const struct settings *settings);

void run_report_note_program_end(struct run_report *report, int status);
void run_report_note_recovery(struct run_report *report);

/* Takes a last sample, if the servers give one soon. It may be called again. */
void run_report_stop_sampling(struct run_report *report);

/* Writes the page. `failure` says why the run failed, or is NULL. */
int run_report_finish(struct run_report *report, char **command, const char *failure);
