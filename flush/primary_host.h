/* What the primary needs of its server. */
#pragma once

#include "common/settings.h"
#include "flush/target.h"

struct primary_host {
    void *arg;
    const struct settings *settings;

    /* Has another thread do `work`, which blocks on the file's file system, and returns its result. */
    int (*on_disk)(void *arg, int (*work)(void *job), void *job);

    /* Stores the baseline where recovery finds it. Does not wait. */
    int (*note_baseline)(void *arg, const struct baseline *baseline);

    /* The file has been found at `to`, and not at `from`. Does not wait. */
    void (*moved)(void *arg, const char *from, const char *to);
};
