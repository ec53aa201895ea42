/* old_kernel COMMAND...: runs it as on Linux 4.10, which lacks `statx`, all calls from `pidfd_send_signal`
 * on, and the advice for `madvise` from MADV_WIPEONFORK on. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FIRST_CALL_OF_LINUX_5 424
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN_IF(test, value, result)                                                                       \
    BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, 1), BPF_STMT(BPF_RET | BPF_K, result)

int main(int argc, char **argv)
{
    struct sock_filter rules[] = {
        LOAD(nr),
        RETURN_IF(BPF_JGE, FIRST_CALL_OF_LINUX_5, SECCOMP_RET_ERRNO | ENOSYS),
        RETURN_IF(BPF_JEQ, SYS_statx, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 3),
        LOAD(args[2]),
        RETURN_IF(BPF_JGE, MADV_WIPEONFORK, SECCOMP_RET_ERRNO | EINVAL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};

    if (argc > 1 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0)
        execvp(argv[1], argv + 1);
    perror("old_kernel");
    return 1;
}
