#include "common/mark_text.h"

#include "common/direct_calls.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MARK_VERSION 2

/* Takes hexadecimal digits and the space after them. */
static bool take_number(const char **text, const char *end, uint64_t *number)
{
    static const char digits[16] = {'0', '1', '2', '3', '4', '5', '6', '7',
                                    '8', '9', 'a', 'b', 'c', 'd', 'e', 'f'};
    const char *start = *text;

    for (*number = 0; *text < end && *text - start <= 16; ++*text) {
        const char *digit = memchr(digits, **text, sizeof digits);
        if (!digit)
            return *text > start && *(*text)++ == ' ';
        *number = *number << 4 | (uint64_t)(digit - digits);
    }
    return false;
}

int mark_parse(const char *text, size_t length, struct mark *mark)
{
    const char *end = text + length;
    uint64_t version;
    uint64_t state = MARK_BEHIND;

    memset(mark, 0, sizeof *mark);
    if (!take_number(&text, end, &version) || version == 0 || version > MARK_VERSION ||
        !take_number(&text, end, &mark->run) || !take_number(&text, end, &mark->file) ||
        (version > 1 && (!take_number(&text, end, &mark->inode) || !take_number(&text, end, &state))) ||
        state > MARK_UNCLOSED || end - text >= INSTANCE_NAME_MAX)
        return -ERR_LATER_FORMAT;
    mark->state = (enum mark_state)state;
    /* Anyone who can write to the file can set this, and it ends up on a terminal. */
    for (size_t i = 0; text + i < end; i++)
        mark->instance[i] = (char)((unsigned char)text[i] < ' ' || text[i] == 0x7f ? '?' : text[i]);
    return 0;
}

/* The text is short, so that ext4 keeps it inside the inode and allocates no block. */
int mark_format(const struct mark *mark, char *text)
{
    return snprintf(text, MARK_TEXT_MAX, "%x %" PRIx64 " %" PRIx64 " %" PRIx64 " %x %.*s", MARK_VERSION,
                    mark->run, mark->file, mark->inode, mark->state, INSTANCE_NAME_MAX - 1, mark->instance);
}

int mark_load_text(const char *path, char *text, size_t room)
{
    int length = direct_result(readlink(path, text, room));

    if (length != -EINVAL)
        return length;
    const int fd = direct_open(AT_FDCWD, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, 0);
    if (fd < 0)
        return fd;
    length = direct_result(read(fd, text, room));
    close(fd);
    return length;
}
