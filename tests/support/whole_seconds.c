/* Preloaded, it makes files' times look as they do on Lustre to UniviStor's own code: in whole seconds. */
#include <dlfcn.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((visibility("default"))) long syscall(long number, ...)
{
    long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    void *words[6];
    va_list arguments;

    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(arguments, void *);
    va_end(arguments);
    const long result = real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
    if (result == 0 && (number == SYS_fstat || number == SYS_newfstatat)) {
        struct stat *status = words[number == SYS_fstat ? 1 : 2];

        status->st_atim.tv_nsec = status->st_mtim.tv_nsec = status->st_ctim.tv_nsec = 0;
    }
    return result;
}
