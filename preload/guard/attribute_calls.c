/* The mark is left out of lists of attributes. Otherwise `cp -a` of a file that is still open for writing
 * would copy it, and no flush would ever take it off the copy. */
#include "preload/interpose.h"

#include "common/mark.h"
#include "preload/capture/service.h"

#include <string.h>
#include <sys/xattr.h>

static ssize_t without_mark(char *names, size_t capacity, ssize_t length)
{
    if (capacity == 0 || length <= 0)
        return length;
    char *end = names + length;
    for (char *name = names; name < end; name += strlen(name) + 1) {
        if (strcmp(name, MARK_ATTRIBUTE) == 0) {
            char *rest = name + sizeof MARK_ATTRIBUTE;
            memmove(name, rest, (size_t)(end - rest));
            return length - (ssize_t)sizeof MARK_ATTRIBUTE;
        }
    }
    return length;
}

EXPORTED ssize_t listxattr(const char *path, char *names, size_t capacity)
{
    return without_mark(names, capacity, NEXT(listxattr)(path, names, capacity));
}

EXPORTED ssize_t llistxattr(const char *path, char *names, size_t capacity)
{
    return without_mark(names, capacity, NEXT(llistxattr)(path, names, capacity));
}

EXPORTED ssize_t flistxattr(int fd, char *names, size_t capacity)
{
    SERVE_BY_REAL_FILE(fd, without_mark(names, capacity, NEXT(flistxattr)(real, names, capacity)));
    return without_mark(names, capacity, NEXT(flistxattr)(fd, names, capacity));
}
