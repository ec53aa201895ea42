/* Starts a program that is installed beside the server. */
#pragma once

#include <sys/types.h>

struct sibling {
    char *const *words; /* The first is the program's name. Ends with NULL. */
    int input;
    int output;
    int output_as; /* The descriptor that the program gets `output` under. */
};

/* May wait for a file system. An error is explained. */
int sibling_start(struct sibling sibling, pid_t *pid);
