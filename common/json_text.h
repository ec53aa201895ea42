/* Names of any bytes, as JSON. For the server and the tool. */
#pragma once

#include <jansson.h>

/* A JSON string for any bytes: those that are not UTF-8 become U+FFFD. */
json_t *json_text(const char *text);

/* The length of the UTF-8 character at `text`; 0 if there is none. */
size_t character_length(const char *text);
