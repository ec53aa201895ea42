#include "cli/output.h"

#include "cli/command.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

int print_json(json_t *value)
{
    if (!value)
        return fail(-ENOMEM);
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENCODE_ANY | JSON_REAL_PRECISION(12));
    putchar('\n');
    json_decref(value);
    return EXIT_SUCCESS;
}

/* The length of the UTF-8 character at `text`; 0 if there is none. */
static size_t character_length(const char *text)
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

uint64_t json_count(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

const char *json_member_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

void print_name(FILE *out, const char *name)
{
    while (*name) {
        unsigned char c = (unsigned char)*name;
        size_t length = character_length(name);
        bool control = c < ' ' || c == 0x7f || (c == 0xc2 && (unsigned char)name[1] < 0xa0);

        if (c == '\n' || c == '\t' || c == '\\') {
            fputs(c == '\n' ? "\\n" : c == '\t' ? "\\t" : "\\\\", out);
        } else if (control || length == 0) {
            fprintf(out, "\\%03o", c);
        } else {
            fwrite(name, 1, length, out);
            name += length - 1;
        }
        name++;
    }
}
