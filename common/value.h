/* Values as people type and read them. Nothing here depends on the locale, which is the application's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Each takes the whole text, in either letter case, and leaves its result alone if it returns false. */
bool parse_bool(const char *text, bool *value);
bool parse_count(const char *text, uint64_t *count);
bool parse_size(const char *text, uint64_t *bytes);     /* "2G", "2gb", "2 GiB" and "2.0G" are all 2^31. */
bool parse_percent(const char *text, double *fraction); /* Above 0%, up to 100%. */
bool parse_seconds(const char *text, double *seconds);  /* "90", "1.5 min", "2h", "500ms". */

/* Returned by value, so that `size_text(n).text` can be an argument of printf. */
struct short_text {
    char text[32];
};

struct short_text size_text(uint64_t bytes);     /* "512 B", "12.0 GiB" */
struct short_text duration_text(double seconds); /* "0.25 s", "3 min 20 s", "2 h 5 min" */

/* 0 unless the environment variable holds a count. */
uint64_t count_in_variable(const char *name);
