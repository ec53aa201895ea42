#pragma once

#include <stdatomic.h>

/* Call this after reading memory that another process may be replacing, and before checking that it has
 * not. */
static inline void fence_after_reading(void)
{
#ifdef __SANITIZE_THREAD__ /* ThreadSanitizer does not support fences. */
    atomic_signal_fence(memory_order_seq_cst);
#else
    atomic_thread_fence(memory_order_acquire);
#endif
}
