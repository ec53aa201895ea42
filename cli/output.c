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

uint64_t json_count(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

double json_seconds(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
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

void print_quoted(FILE *out, const char *text, const char *escaped)
{
    fputc('\'', out);
    for (; *text; text++) {
        if (strchr(escaped, *text))
            fprintf(out, "'\\%c'", *text);
        else
            fputc(*text, out);
    }
    fputc('\'', out);
}
