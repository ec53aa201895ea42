/* Shows the flush's progress at a terminal, from a thread of its own, while the caller waits for it. */
#pragma once

#include "common/settings.h"

#include <pthread.h>
#include <semaphore.h>

struct flush_meter {
    const struct settings *settings;
    bool running;
    pthread_t thread;
    sem_t finished;
};

void flush_meter_start(struct flush_meter *meter, const struct settings *settings);
void flush_meter_stop(struct flush_meter *meter);
