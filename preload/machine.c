#include "preload/interpose.h"

#include "preload/machine.h"

#include <unistd.h>

#define VFORK_IS(code)                                                                                       \
    __asm__(".pushsection .text\n.globl vfork\n.type vfork, %function\nvfork:\n" code                        \
            ".size vfork, . - vfork\n.popsection")

#if defined(__x86_64__)

VFORK_IS("endbr64\n sub $8, %rsp\n call prepare_vfork\n add $8, %rsp\n jmp *%rax\n");

long kernel_call(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;

    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number < 0 && number > -4096 ? fail_with((int)number) : number;
}

#elif defined(__aarch64__)

/* Hint 34 is the landing pad that branch protection asks for. */
VFORK_IS("hint 34\n stp x29, x30, [sp, #-16]!\n bl prepare_vfork\n ldp x29, x30, [sp], #16\n mov x16, x0\n "
         "br x16\n");

long kernel_call(long number, long a, long b, long c, long d, long e, long f)
{
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c,
                     x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;

    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    const long result = x0;
    return result < 0 && result > -4096 ? fail_with((int)result) : result;
}

#else

/* POSIX allows `vfork` to be a plain `fork`. */
EXPORTED pid_t vfork(void)
{
    return fork();
}

long kernel_call(long number, long a, long b, long c, long d, long e, long f)
{
    return NEXT(syscall)(number, a, b, c, d, e, f);
}

#endif
