#include "common/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The last three are the no-break space, the zero-width space and the byte-order mark. */
static const char *const spaces[] = {" ", "\t", "\r", "\n", "\f", "\x1a", "\u00a0", "\u200b", "\ufeff"};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static size_t space_at(const char *text)
{
    if (*text > ' ' && *text <= '~')
        return 0;
    for (size_t i = 0; i < sizeof spaces / sizeof *spaces; i++)
        if (starts_with(text, spaces[i]))
            return strlen(spaces[i]);
    return 0;
}

static char *skip_spaces(char *text)
{
    for (size_t length; (length = space_at(text)) > 0;)
        text += length;
    return text;
}

char *text_trim(char *text)
{
    char *start = skip_spaces(text);
    char *end = start;

    for (char *at = start; *at; at = skip_spaces(end))
        end = at + 1;
    *end = '\0';
    return start;
}

char *text_unquote(char *text)
{
    static const char *const quotes[][2] = {
        {"\"", "\""}, {"'", "'"}, {"\u201c", "\u201d"}, {"\u2018", "\u2019"}};

    text = text_trim(text);
    for (size_t i = 0; i < sizeof quotes / sizeof *quotes; i++) {
        if (!starts_with(text, quotes[i][0]))
            continue;

        char *inside = text + strlen(quotes[i][0]);

        for (char *end = strstr(inside, quotes[i][1]); end; end = strstr(end + 1, quotes[i][1])) {
            const char *rest = skip_spaces(end + strlen(quotes[i][1]));

            if (!*rest || *rest == '#') {
                *end = '\0';
                return inside;
            }
        }
        return NULL;
    }
    for (char *hash = strchr(text, '#'); hash; hash = strchr(hash + 1, '#')) {
        if (hash == text || hash[-1] == ' ' || hash[-1] == '\t') {
            *hash = '\0';
            break;
        }
    }
    return text_trim(text);
}

static char *put_utf8(char *out, uint32_t code)
{
    static const unsigned char lead[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

    *out++ = (char)(lead[more] | code >> (6 * more));
    while (more-- > 0)
        *out++ = (char)(0x80 | (code >> (6 * more) & 0x3f));
    return out;
}

/* Returns the end of the output, which is at most one and a half times as long as the input. */
static char *from_utf16(char *out, const unsigned char *in, size_t length)
{
    size_t high = in[0] == 0xff;
    uint32_t surrogate = 0;

    for (size_t i = 2; i + 1 < length; i += 2) {
        uint32_t code = (uint32_t)in[i + high] << 8 | in[i + 1 - high];

        if (code >= 0xd800 && code < 0xdc00) {
            surrogate = code;
            continue;
        }
        if (surrogate && code >= 0xdc00 && code < 0xe000)
            code = 0x10000 + ((surrogate - 0xd800) << 10) + (code - 0xdc00);
        surrogate = 0;
        out = put_utf8(out, code);
    }
    return out;
}

int text_file_decode(const void *bytes, size_t length, struct text_file *file)
{
    bool wide = length >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0);
    char *text = malloc(length + (wide ? length / 2 : 0) + 1);

    if (!text)
        return -ENOMEM;

    char *end = wide ? from_utf16(text, bytes, length) : mempcpy(text, bytes, length);

    *end = '\0';
    if (text + strlen(text) != end) {
        free(text);
        return -EILSEQ;
    }
    *file = (struct text_file){.text = text, .next = text};
    return 0;
}

/* A pipe or a file in /proc has no size to ask for. */
static int read_to_end(int fd, size_t limit, char **bytes, size_t *length)
{
    for (size_t room = 0; *length <= limit;) {
        if (*length == room) {
            room = room ? 2 * room : 4096;

            char *larger = realloc(*bytes, room);

            if (!larger)
                return -ENOMEM;
            *bytes = larger;
        }

        ssize_t got = read(fd, *bytes + *length, room - *length);

        if (got == 0)
            return 0;
        if (got > 0)
            *length += (size_t)got;
        else if (errno != EINTR)
            return -errno;
    }
    return -EFBIG;
}

int text_file_open(const char *path, size_t limit, struct text_file *file)
{
    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    char *bytes = NULL;
    size_t length = 0;

    *file = (struct text_file){0};
    if (fd < 0)
        return -errno;

    int error = read_to_end(fd, limit, &bytes, &length);

    syscall(SYS_close, fd);
    if (!error)
        error = text_file_decode(bytes ? bytes : "", length, file);
    free(bytes);
    return error;
}

char *text_file_next(struct text_file *file)
{
    while (file->next && *file->next) {
        char *line = file->next;
        char *end = line + strcspn(line, "\r\n");

        file->next = end + (starts_with(end, "\r\n") ? 2 : *end != '\0');
        file->line++;
        *end = '\0';
        line = text_trim(line);
        if (*line && *line != '#')
            return line;
    }
    return NULL;
}

void text_file_close(struct text_file *file)
{
    free(file->text);
    *file = (struct text_file){0};
}
