/* The library's side of common/trial.h. */
#pragma once

/* If `univistor doctor` has asked for TRIAL_AT_INIT, prints its line and ends the process. */
void trial_at_init(void);
