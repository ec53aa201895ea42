#pragma once

#include <stdatomic.h>

/* Between reading what another process may be replacing, and checking that it has not. */
static inline void fence_after_reading(void)
{
#ifdef __SANITIZE_THREAD__ /* It has no fences. */
    atomic_signal_fence(memory_order_seq_cst);
#else
    atomic_thread_fence(memory_order_acquire);
#endif
}
