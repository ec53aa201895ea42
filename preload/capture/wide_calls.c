/* A stream with a cookie has no room for wide characters, so these make it one of libc's own. This file
 * leaves <wchar.h> out, since that gives some of them other names. */
#include "preload/interpose.h"

#include "preload/capture/streams.h"

#include <stddef.h>

typedef struct _IO_FILE stream_type;
typedef unsigned wide_int;

extern stream_type *stdin, *stdout;

#define WIDE(type, name, parameters, arguments)                                                              \
    type name parameters;                                                                                    \
    EXPORTED type name parameters                                                                            \
    {                                                                                                        \
        stream_demote(stream, "wide characters");                                                            \
        return NEXT(name) arguments;                                                                         \
    }

#define WIDE_CALLS(suffix)                                                                                   \
    WIDE(wide_int, fgetwc##suffix, (stream_type * stream), (stream))                                         \
    WIDE(wide_int, getwc##suffix, (stream_type * stream), (stream))                                          \
    WIDE(wide_int, fputwc##suffix, (wchar_t letter, stream_type * stream), (letter, stream))                 \
    WIDE(wide_int, putwc##suffix, (wchar_t letter, stream_type * stream), (letter, stream))                  \
    WIDE(int, fputws##suffix, (const wchar_t *text, stream_type *stream), (text, stream))                    \
    WIDE(wchar_t *, fgetws##suffix, (wchar_t * text, int count, stream_type *stream), (text, count, stream)) \
    WIDE(wchar_t *, __fgetws##suffix##_chk, (wchar_t * text, size_t room, int count, stream_type *stream),   \
         (text, room, count, stream))

WIDE_CALLS()
WIDE_CALLS(_unlocked)
WIDE(wide_int, ungetwc, (wide_int letter, stream_type *stream), (letter, stream))
WIDE(int, fwide, (stream_type * stream, int mode), (stream, mode))
WIDE(int, __vfwprintf_chk, (stream_type * stream, int level, const wchar_t *format, va_list rest),
     (stream, level, format, rest))

#define WIDE_WITH_FORMAT(name, list_name)                                                                    \
    WIDE(int, list_name, (stream_type * stream, const wchar_t *format, va_list rest),                        \
         (stream, format, rest))                                                                             \
    int name(stream_type *stream, const wchar_t *format, ...);                                               \
    EXPORTED int name(stream_type *stream, const wchar_t *format, ...)                                       \
    {                                                                                                        \
        va_list rest;                                                                                        \
        va_start(rest, format);                                                                              \
        const int result = list_name(stream, format, rest);                                                  \
        va_end(rest);                                                                                        \
        return result;                                                                                       \
    }

WIDE_WITH_FORMAT(fwprintf, vfwprintf)
WIDE_WITH_FORMAT(fwscanf, vfwscanf)
WIDE_WITH_FORMAT(__isoc99_fwscanf, __isoc99_vfwscanf)
WIDE_WITH_FORMAT(__isoc23_fwscanf, __isoc23_vfwscanf)

/* A program may have put a captured stream in the place of a standard one. */
#define WIDE_ON_STANDARD(name, list_name, stream_name, stream)                                               \
    int list_name(const wchar_t *format, va_list rest);                                                      \
    EXPORTED int list_name(const wchar_t *format, va_list rest)                                              \
    {                                                                                                        \
        return stream_name(stream, format, rest);                                                            \
    }                                                                                                        \
    int name(const wchar_t *format, ...);                                                                    \
    EXPORTED int name(const wchar_t *format, ...)                                                            \
    {                                                                                                        \
        va_list rest;                                                                                        \
        va_start(rest, format);                                                                              \
        const int result = stream_name(stream, format, rest);                                                \
        va_end(rest);                                                                                        \
        return result;                                                                                       \
    }

WIDE_ON_STANDARD(wprintf, vwprintf, vfwprintf, stdout)
WIDE_ON_STANDARD(__isoc99_wscanf, __isoc99_vwscanf, __isoc99_vfwscanf, stdin)
WIDE_ON_STANDARD(__isoc23_wscanf, __isoc23_vwscanf, __isoc23_vfwscanf, stdin)

wide_int putwchar(wchar_t letter);
EXPORTED wide_int putwchar(wchar_t letter)
{
    return putwc(letter, stdout);
}

wide_int getwchar(void);
EXPORTED wide_int getwchar(void)
{
    return getwc(stdin);
}

int __wprintf_chk(int level, const wchar_t *format, ...);
EXPORTED int __wprintf_chk(int level, const wchar_t *format, ...)
{
    va_list rest;

    va_start(rest, format);
    const int result = __vfwprintf_chk(stdout, level, format, rest);
    va_end(rest);
    return result;
}

int __fwprintf_chk(stream_type *stream, int level, const wchar_t *format, ...);
EXPORTED int __fwprintf_chk(stream_type *stream, int level, const wchar_t *format, ...)
{
    va_list rest;

    va_start(rest, format);
    const int result = __vfwprintf_chk(stream, level, format, rest);
    va_end(rest);
    return result;
}
