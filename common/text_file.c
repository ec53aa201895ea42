#include "common/text_file.h"
#include "common/text.h"

#include "common/direct_calls.h"
#include "common/log.h"
#include "common/value.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_ROOM 4000
#define BYTE_ORDER_MARK "\ufeff"

/* The last three are the no-break space, the zero-width space and the byte-order mark. */
static const char *const spaces[] = {" ", "\t", "\r", "\n", "\f", "\x1a", "\u00a0", "\u200b", "\ufeff"};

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

static int refuse_length(size_t limit)
{
    return explain(-EFBIG, "it is longer than the limit of %s. Check that it is the right file",
                   size_text(limit).text);
}

/* The buffer grows up to a limit, since a pipe has no size to ask for and may never end. This avoids stdio,
 * since the guard may run in a signal handler. */
static int read_text(int fd, size_t limit, char **text)
{
    for (size_t length = 0, room = 0;;) {
        if (length == room) {
            char *larger = realloc(*text, (room = 2 * room + FIRST_ROOM) + 1);
            if (!larger)
                return -ENOMEM;
            *text = larger;
        }
        const ssize_t got = TEMP_FAILURE_RETRY(read(fd, *text + length, room - length));
        if (got <= 0) {
            (*text)[length] = '\0';
            return got < 0 ? -errno : 0;
        }
        if (memchr(*text + length, '\0', (size_t)got))
            return explain(-EILSEQ,
                           "it has NUL bytes, so it is UTF-16 or not text. Save it as UTF-8, or convert it "
                           "with `iconv -f UTF-16 -t UTF-8`");
        if ((length += (size_t)got) > limit)
            return refuse_length(limit);
    }
}

int text_file_read(int fd, size_t limit, struct text_file *file)
{
    struct stat status = {0};

    *file = (struct text_file){0};
    if (direct_fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && (size_t)status.st_size > limit)
        return refuse_length(limit);

    const int error = read_text(fd, limit, &file->text);
    if (error)
        text_file_close(file);
    else
        file->next = file->text + (starts_with(file->text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
    return error;
}

int text_file_open(const char *path, size_t limit, struct text_file *file)
{
    int fd = direct_open(AT_FDCWD, path, O_RDONLY, 0);

    *file = (struct text_file){0};
    if (fd < 0)
        return fd;

    int error = text_file_read(fd, limit, file);

    syscall(SYS_close, fd);
    return error;
}

char *text_file_next(struct text_file *file)
{
    if (!file->next || !*file->next)
        return NULL;

    char *line = strsep(&file->next, "\n");

    for (size_t length = strlen(line); length > 0 && line[length - 1] == '\r';)
        line[--length] = '\0';
    file->line++;
    return line;
}

void text_file_close(struct text_file *file)
{
    free(file->text);
    *file = (struct text_file){0};
}
