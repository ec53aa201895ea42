/* What depends on the processor, or on the age of the system. */
#pragma once

#include <sys/syscall.h>
#include <sys/types.h>

/* As `syscall`, without looking for libc's. */
long kernel_call(long number, long a, long b, long c, long d, long e, long f);

/* A child of `vfork` would overwrite the frame of any function that had called it. So `vfork` calls this,
 * which another file defines, and then jumps to what it returns. */
pid_t (*prepare_vfork(void))(void);

/* The kernel's O_LARGEFILE, which it adds to the flags of every open. */
#if defined(__aarch64__)
#define KERNELS_LARGE_FILE 0400000
#elif defined(__powerpc64__)
#define KERNELS_LARGE_FILE 0200000
#else
#define KERNELS_LARGE_FILE 0100000
#endif

/* Linux 5.9 has this call, under one number on all architectures but Alpha, and glibc 2.34 the function. */
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#if !__GLIBC_PREREQ(2, 34)
int close_range(unsigned first, unsigned last, int flags);
void closefrom(int first);
#endif
