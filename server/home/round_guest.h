/* Files that no home knows, but that belong to the same checkpoints. server/home/guests.h has the calls. */
#pragma once

#include "protocol/survey.h"

struct round_guest {
    /* Adds to what the home has found. */
    void (*survey)(void *arg, struct survey *survey);
    /* Takes its closed files into a round. If it returns true, the round waits for `guest_settle`. */
    bool (*cut)(void *arg);
    void *arg;

    struct home_rounds *rounds;
    struct round_guest *next;
};
