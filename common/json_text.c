#include "common/json_text.h"

#include <stdlib.h>
#include <string.h>

size_t character_length(const char *text)
{
    unsigned char first = (unsigned char)*text;

    if (first < 0x80)
        return 1;

    size_t length = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    json_t *probe = json_stringn(text, strnlen(text, length));

    json_decref(probe);
    return probe ? length : 0;
}

json_t *json_text(const char *text)
{
    json_t *string = json_string(text);
    char *mended = string ? NULL : malloc(3 * strlen(text) + 1);
    char *end = mended;

    if (!mended)
        return string;
    while (*text) {
        size_t length = character_length(text);

        end = length ? mempcpy(end, text, length) : stpcpy(end, "\ufffd");
        text += length ? length : 1;
    }
    string = json_stringn(mended, (size_t)(end - mended));
    free(mended);
    return string;
}
