/* Printing for people and for programs. */
#pragma once

#include "common/json_text.h"

#include <stdint.h>
#include <stdio.h>

/* Prints `value` and a newline to standard output, and releases it. Returns the exit status. */
int print_json(json_t *value);

/* A member of an object; 0, or "", if it is missing. */
uint64_t json_count(const json_t *object, const char *key);
double json_seconds(const json_t *object, const char *key);
const char *json_member_text(const json_t *object, const char *key);

/* Prints a file's name on one line, with control characters as C escapes. */
void print_name(FILE *out, const char *name);

/* Prints one word for a shell. The characters in `escaped` go outside the quotes, after a backslash. */
void print_quoted(FILE *out, const char *text, const char *escaped);
