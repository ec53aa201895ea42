/* What the checks of `univistor doctor` share. */
#pragma once

#include "common/json_text.h"
#include "common/log.h"
#include "common/settings.h"

enum level { FINE, WARNING, PROBLEM };

struct exam {
    const struct settings *settings;
    const char *topic;
    json_t *findings;
    bool failed;
};

/* Adds a finding under the exam's present topic. `remedy` may be NULL. */
void exam_find(struct exam *exam, enum level level, const char *remedy, const char *format, ...)
    PRINTF_LIKE(4);

void exam_print(const struct exam *exam);

/* Checks the file system of a folder: its attributes, what its clients cache, and on Lustre its default
 * layout. Also checks the locks on the state folder's. */
void exam_file_system(struct exam *exam, const char *folder);

/* Checks the MPIs that this installation serves, and the launcher in PATH. */
void exam_mpi(struct exam *exam);

/* Finds out what will become of a program's I/O. */
void exam_program(struct exam *exam, const char *program);
