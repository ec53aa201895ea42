/* libc reads a large request straight into the program's memory, but not on a stream with a cookie. These
 * forms of `fread` do so for captured streams. */
#include "preload/interpose.h"

#include "preload/capture/streams.h"

#include <pthread.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <unistd.h>

#undef fread_unlocked

#define LARGE_BYTES (2 * BUFSIZ)

static bool is_large(size_t size, size_t count, const FILE *stream)
{
    size_t length;

    return !__builtin_mul_overflow(size, count, &length) && length >= LARGE_BYTES &&
           stream_is_captured(stream);
}

/* The last byte goes through libc, which refills the buffer, and sees to the end of the file and to errors.
 */
static size_t read_large(char *bytes, size_t size, size_t count, FILE *stream)
{
    const size_t length = size * count;
    const size_t buffered = (size_t)(stream->_IO_read_end - stream->_IO_read_ptr);
    size_t done = 0;

    if (__freading(stream) && !stream->_IO_save_base && !feof_unlocked(stream) && buffered < length) {
        done = NEXT(fread_unlocked)(bytes, 1, buffered, stream);
        const ssize_t got = read(stream->_fileno, bytes + done, length - done - 1);
        done += got > 0 ? (size_t)got : 0;
        stream->_offset = STREAM_OFFSET_UNKNOWN;
    }
    return (done + NEXT(fread_unlocked)(bytes + done, 1, length - done, stream)) / size;
}

static void unlock(void *stream)
{
    funlockfile(stream);
}

static size_t lock_and_read(char *bytes, size_t size, size_t count, FILE *stream)
{
    size_t done;

    flockfile(stream);
    pthread_cleanup_push(unlock, stream);
    done = read_large(bytes, size, count, stream);
    pthread_cleanup_pop(1);
    return done;
}

#define DEFINE_FREAD(suffix, large)                                                                          \
    EXPORTED size_t fread##suffix(void *bytes, size_t size, size_t count, FILE *stream)                      \
    {                                                                                                        \
        return is_large(size, count, stream) ? large(bytes, size, count, stream)                             \
                                             : NEXT(fread##suffix)(bytes, size, count, stream);              \
    }                                                                                                        \
    size_t __fread##suffix##_chk(void *bytes, size_t room, size_t size, size_t count, FILE *stream);         \
    EXPORTED size_t __fread##suffix##_chk(void *bytes, size_t room, size_t size, size_t count, FILE *stream) \
    {                                                                                                        \
        return is_large(size, count, stream) && size * count <= room                                         \
                   ? large(bytes, size, count, stream)                                                       \
                   : NEXT(__fread##suffix##_chk)(bytes, room, size, count, stream);                          \
    }

DEFINE_FREAD(, lock_and_read)
DEFINE_FREAD(_unlocked, read_large)
