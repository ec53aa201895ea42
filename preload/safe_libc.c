/* A signal handler may call `stat`, `open` or `unlink` while the program is inside `malloc`. So within the
 * preloaded library, the linker puts these in place of libc's functions that allocate. A visit needs only a
 * few blocks, and each is a mapping of its own. */
#include "common/direct_calls.h"

#include <dirent.h>
#include <stdalign.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define WRAP(type, name, ...)                                                                                \
    type __wrap_##name(__VA_ARGS__);                                                                         \
    type __wrap_##name(__VA_ARGS__)

struct block {
    size_t length; /* Of the mapping. */
    alignas(max_align_t) char bytes[];
};

static struct block *block_of(void *bytes)
{
    return (struct block *)((char *)bytes - offsetof(struct block, bytes));
}

WRAP(void *, realloc, void *bytes, size_t size)
{
    size_t length = 0;
    struct block *block = MAP_FAILED;

    if (__builtin_add_overflow(size, sizeof *block, &length))
        errno = ENOMEM;
    else if (bytes)
        block = mremap(block_of(bytes), block_of(bytes)->length, length, MREMAP_MAYMOVE);
    else
        block = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED)
        return NULL;
    block->length = length;
    return block->bytes;
}

WRAP(void *, malloc, size_t size)
{
    return __wrap_realloc(NULL, size);
}

WRAP(void *, calloc, size_t count, size_t size)
{
    return __wrap_malloc(__builtin_mul_overflow(count, size, &size) ? SIZE_MAX : size);
}

WRAP(void, free, void *bytes)
{
    if (bytes)
        munmap(block_of(bytes), block_of(bytes)->length);
}

WRAP(char *, strdup, const char *text)
{
    char *copy = __wrap_malloc(strlen(text) + 1);

    return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

struct listing {
    int fd;
    long next;
    long end;
    alignas(struct dirent) char entries[2048];
};

WRAP(struct listing *, opendir, const char *path)
{
    const int fd = direct_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0);
    struct listing *listing = fd < 0 ? NULL : __wrap_malloc(sizeof *listing);

    if (listing)
        listing->fd = fd;
    else if (fd >= 0)
        close(fd);
    return listing;
}

WRAP(struct dirent *, readdir, struct listing *listing)
{
    if (listing->next >= listing->end) {
        listing->next = 0;
        listing->end = syscall(SYS_getdents64, listing->fd, listing->entries, sizeof listing->entries);
    }
    if (listing->end <= 0)
        return NULL;

    struct dirent *entry = (struct dirent *)(listing->entries + listing->next);
    listing->next += entry->d_reclen;
    return entry;
}

WRAP(int, dirfd, struct listing *listing)
{
    return listing->fd;
}

WRAP(int, closedir, struct listing *listing)
{
    const int result = close(listing->fd);

    __wrap_free(listing);
    return result;
}
