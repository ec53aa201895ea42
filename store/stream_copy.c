/* Streaming stores skip reading the target's cache lines, and leave the program's own data in the cache. */
#include "store/memory.h"

#include <stdatomic.h>
#include <string.h>

#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#include <immintrin.h>

#define LINE 64
#define WORTH_STREAMING 256

__attribute__((target("avx512f"))) static void stream_lines_512(char *to, const char *from, size_t length)
{
    for (size_t at = 0; at < length; at += LINE)
        _mm512_stream_si512((void *)(to + at), _mm512_loadu_si512(from + at));
}

__attribute__((target("avx"))) static void stream_lines_256(char *to, const char *from, size_t length)
{
    for (size_t at = 0; at < length; at += LINE / 2)
        _mm256_stream_si256((void *)(to + at), _mm256_loadu_si256((const void *)(from + at)));
}

static void stream_lines_128(char *to, const char *from, size_t length)
{
    for (size_t at = 0; at < length; at += LINE / 4)
        _mm_stream_si128((void *)(to + at), _mm_loadu_si128((const void *)(from + at)));
}

void stream_copy(char *to, const char *from, size_t length)
{
    if (length < WORTH_STREAMING) {
        memcpy(to, from, length);
        return;
    }
    size_t head = -(uintptr_t)to % LINE;
    size_t tail = (length - head) % LINE;
    size_t body = length - head - tail;

    if (head)
        memcpy(to, from, head);
    if (tail)
        memcpy(to + head + body, from + head + body, tail);
    if (__builtin_cpu_supports("avx512f"))
        stream_lines_512(to + head, from + head, body);
    else if (__builtin_cpu_supports("avx"))
        stream_lines_256(to + head, from + head, body);
    else
        stream_lines_128(to + head, from + head, body);
}

void stream_fence(void)
{
    _mm_sfence();
}

#else

void stream_copy(char *to, const char *from, size_t length)
{
    memcpy(to, from, length);
}

void stream_fence(void)
{
    atomic_signal_fence(memory_order_seq_cst);
}

#endif
