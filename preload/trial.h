/* The library's side of common/trial.h. */
#pragma once

/* Returns unless this process is on trial. */
void trial_at_init(void);
