/* Makes one error out of many, for a request that concerns many files or servers. */
#pragma once

#include "common/log.h"

/* Starts out zeroed. */
struct complaints {
    char text[EXPLANATION_MAX - 64];
    unsigned count;
    int error;
};

/* Takes an explained error, or 0. */
void complain(struct complaints *complaints, int error);

/* The first error, explained with the first few explanations; or 0. */
int complaints_result(const struct complaints *complaints);
