#include "flush/striping/lustre_detect.h"

#include "flush/striping/lustre_abi.h"

#include <sys/vfs.h>

bool layout_is_settable(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 && (uint32_t)system.f_type == LUSTRE_MAGIC;
}
