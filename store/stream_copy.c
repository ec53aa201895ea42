/* Streaming stores skip reading the target's cache lines, and leave the program's own data in the cache. */
#include "common/range.h"
#include "store/memory.h"

#include <stdatomic.h>
#include <string.h>

#define LINE 64

void short_copy(char *to, const char *from, size_t length)
{
    memcpy(to, from, length);
    for (size_t at = length; at < 2 * length; at += LINE) {
        __builtin_prefetch(to + at, 1, 3);
        __builtin_prefetch(from + at, 0, 2);
    }
}

#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#include <immintrin.h>

#define WORTH_STREAMING 256

#define TWO_STREAMS_FROM 16384
#define PREFETCHED 2048

/* Copies whole lines. A long copy takes its two halves side by side, which keeps more misses in flight. */
#define DEFINE_STREAMER(name, feature, vector, load, store)                                                  \
    __attribute__((target(feature))) static inline void name##_line(char *to, const char *from)              \
    {                                                                                                        \
        _Pragma("GCC unroll 4") for (size_t at = 0; at < LINE; at += sizeof(vector))                         \
            store((void *)(to + at), load((const void *)(from + at)));                                       \
    }                                                                                                        \
                                                                                                             \
    __attribute__((target(feature))) static void name(char *to, const char *from, size_t length)             \
    {                                                                                                        \
        const size_t half = length < TWO_STREAMS_FROM ? 0 : round_down(length / 2, LINE);                    \
        for (size_t at = 0; at < half; at += LINE) {                                                         \
            name##_line(to + at, from + at);                                                                 \
            name##_line(to + half + at, from + half + at);                                                   \
        }                                                                                                    \
        for (size_t at = 2 * half; at < length; at += LINE)                                                  \
            name##_line(to + at, from + at);                                                                 \
    }

DEFINE_STREAMER(stream_lines_512, "avx512f", __m512i, _mm512_loadu_si512, _mm512_stream_si512)
DEFINE_STREAMER(stream_lines_256, "avx", __m256i, _mm256_loadu_si256, _mm256_stream_si256)
DEFINE_STREAMER(stream_lines_128, "sse2", __m128i, _mm_loadu_si128, _mm_stream_si128)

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
    /* The next call most likely goes on from here, and its first bytes can arrive during this one's fence. */
    for (size_t at = 0; at < PREFETCHED && at < length; at += LINE)
        __builtin_prefetch(from + length + at, 0, 2);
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
