/* How `univistor doctor` has a program load its front, without running it. */
#pragma once

/* With TRIAL_AT_START or TRIAL_AT_INIT in it, the preloaded library prints one line there and ends the
 * process. */
#define TRIAL_VARIABLE "UNIVISTOR_INTERNAL_TRIAL"
#define TRIAL_AT_START "start"
#define TRIAL_AT_INIT "init"

/* The line has these fields, with tabs between: this tag, an outcome, the MPI's version, and why it is
 * refused. */
#define TRIAL_TAG "univistor-trial"
#define TRIAL_NO_MPI "none"
#define TRIAL_REFUSED "refused"
#define TRIAL_ADIO "the ADIO driver"
#define TRIAL_PMPI "the PMPI layer"
