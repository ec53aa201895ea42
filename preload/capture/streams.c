/* This reaches into FILE, whose layout is part of glibc's binary interface. */
#include "preload/interpose.h"

#include "preload/capture/streams.h"

#include "preload/capture/description.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Every stream is followed by a pointer to its kind's functions. */
struct whole_stream {
    FILE stream; /* NOLINT(misc-non-copyable-objects) */
    const void *functions;
};

struct cookie {
    FILE *stream;
};

/* All streams with a cookie share these functions; the pointer is NULL until we have made such a stream.
 * Among those streams, only ours have a descriptor. */
static const void *_Atomic cookie_functions;

static int descriptor_of(void *cookie)
{
    return ((struct cookie *)cookie)->stream->_fileno;
}

static ssize_t read_stream(void *cookie, char *bytes, size_t length)
{
    return read(descriptor_of(cookie), bytes, length);
}

/* The stream's remembered offset is cleared, or glibc would go on using the position from before the
 * write. */
static ssize_t write_stream(void *cookie, const char *bytes, size_t length)
{
    size_t done = 0;

    for (ssize_t put = 0; done < length && put >= 0; done += put > 0 ? (size_t)put : 0)
        put = write(descriptor_of(cookie), bytes + done, length - done);
    ((struct cookie *)cookie)->stream->_offset = STREAM_OFFSET_UNKNOWN;
    return (ssize_t)done;
}

static int seek_stream(void *cookie, off64_t *offset, int whence)
{
    *offset = lseek64(descriptor_of(cookie), *offset, whence);
    return *offset < 0 ? -1 : 0;
}

static int close_stream(void *cookie)
{
    const int fd = descriptor_of(cookie);

    free(cookie);
    return close(fd);
}

static const char *mode_for(int flags)
{
    if ((flags & O_ACCMODE) == O_RDONLY)
        return "r";
    if ((flags & O_ACCMODE) == O_WRONLY)
        return flags & O_APPEND ? "a" : "w";
    return flags & O_APPEND ? "a+" : "r+";
}

/* The stream is given the descriptor so that `fileno` works, since C++ streams write to what that returns. */
static FILE *make_stream(int fd, int flags)
{
    struct cookie *cookie = malloc(sizeof *cookie);
    FILE *stream =
        cookie
            ? NEXT(fopencookie)(cookie, mode_for(flags),
                                (cookie_io_functions_t){read_stream, write_stream, seek_stream, close_stream})
            : NULL;

    if (!stream) {
        free(cookie);
        return NULL;
    }
    cookie->stream = stream;
    stream->_fileno = fd;
    cookie_functions = ((struct whole_stream *)stream)->functions;
    return stream;
}

static bool only_appends(int flags)
{
    return (flags & (O_APPEND | O_ACCMODE)) == (O_APPEND | O_WRONLY);
}

FILE *stream_for_new(int fd, int flags)
{
    FILE *stream = NULL;

    if (!only_appends(flags) || lseek(fd, 0, SEEK_END) >= 0)
        stream = descriptor_is_served(fd) ? make_stream(fd, flags) : NEXT(fdopen)(fd, mode_for(flags));
    if (!stream) {
        const int saved = errno;
        close(fd);
        errno = saved;
    }
    return stream;
}

EXPORTED FILE *fdopen(int fd, const char *mode)
{
    if (!descriptor_is_served(fd))
        return NEXT(fdopen)(fd, mode);
    const int wanted = stream_flags(mode);
    const int flags = fcntl(fd, F_GETFL);

    if (wanted < 0 || ((flags & O_ACCMODE) != O_RDWR && (flags & O_ACCMODE) != (wanted & O_ACCMODE))) {
        errno = EINVAL;
        return NULL;
    }
    if (wanted & O_APPEND && !(flags & O_APPEND) &&
        (fcntl(fd, F_SETFL, flags | O_APPEND) != 0 || (only_appends(wanted) && lseek(fd, 0, SEEK_END) < 0)))
        return NULL;
    return make_stream(fd, wanted);
}

int stream_flags(const char *mode)
{
    const size_t letters = strcspn(mode, ",");
    int flags = mode[0] == 'r' ? O_RDONLY : O_WRONLY;

    if (mode[0] == 'w' || mode[0] == 'a')
        flags |= O_CREAT | (mode[0] == 'w' ? O_TRUNC : O_APPEND);
    else if (mode[0] != 'r')
        return -1;
    if (memchr(mode, '+', letters))
        flags = (flags & ~O_ACCMODE) | O_RDWR;
    return flags | (memchr(mode, 'x', letters) ? O_EXCL : 0) | (memchr(mode, 'e', letters) ? O_CLOEXEC : 0);
}

bool stream_is_captured(const FILE *stream)
{
    return cookie_functions && stream &&
           ((const struct whole_stream *)stream)->functions == cookie_functions && stream->_fileno >= 0;
}

/* The stream takes the functions and the room for wide characters from a donor, which is opened for that
 * purpose and then left without a file. The buffer and its state are the same for both kinds of stream. */
void stream_demote(FILE *stream, const char *call)
{
    if (!stream_is_captured(stream))
        return;
    const int saved = errno;
    demote(stream->_fileno, call);
    FILE *donor = NEXT(fopen)("/dev/null", "re");
    flockfile(stream);
    if (donor && stream_is_captured(stream)) {
        stream->_wide_data = donor->_wide_data;
        stream->_mode = 0;
        stream->_offset = STREAM_OFFSET_UNKNOWN;
        ((struct whole_stream *)stream)->functions = ((struct whole_stream *)donor)->functions;
    }
    funlockfile(stream);
    if (donor) {
        close(donor->_fileno);
        donor->_fileno = -1;
    }
    errno = saved;
}

/* Despite its name, `fcloseall` only flushes. It is what `exit` does last, and may be done twice. */
void streams_flush_at_exit(void)
{
    if (cookie_functions)
        fcloseall();
}
