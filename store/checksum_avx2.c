/* XXH3 once more, compiled for AVX2: the same sums, about twice as fast. */
#if defined(__x86_64__) && !defined(__clang__)
#pragma GCC target("avx2")
#endif

#include "store/record.h"

#define XXH_PREFETCH_DIST 2048 /* A copy is summed straight from memory. */
#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t checksum_avx2(const void *bytes, size_t length)
{
    return XXH3_64bits(bytes, length);
}
