/* A signal handler may call `stat`, `open` or `unlink` while the program is inside `malloc`. So within the
 * preloaded library, the linker puts these in place of libc's functions that allocate. A visit needs only a
 * few blocks, and each is a mapping of its own. */
#include "common/direct_calls.h"

#include <dirent.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define WRAP(type, name, ...)                                                                                \
    type __wrap_##name(__VA_ARGS__);                                                                         \
    type __wrap_##name(__VA_ARGS__)

#define SMALLEST ((size_t)4096)
#define KEPT_SIZES 5
#define KEPT_EACH 8

struct block {
    size_t length; /* Of the mapping. */
    alignas(max_align_t) char bytes[];
};

static struct block *block_of(void *bytes)
{
    return (struct block *)((char *)bytes - offsetof(struct block, bytes));
}

/* Mapping a block costs several microseconds, so a few are kept: those of one page in the first row, and of
 * twice as many in each of the next. A place changes hands in one exchange, which no signal or fork can cut
 * in two. */
static struct block *_Atomic kept[KEPT_SIZES][KEPT_EACH];

/* Returns the row of `kept` for a block of this length, or KEPT_SIZES if the block is too long to keep. */
static int row_for(size_t length)
{
    int row = 0;

    while (row < KEPT_SIZES && length > SMALLEST << row)
        row++;
    return row;
}

/* Sets `*is_zero` if the block is newly mapped, and so holds only zeros. */
static void *allocate(size_t size, bool *is_zero)
{
    size_t length = 0;
    struct block *block = NULL;

    if (__builtin_add_overflow(size, sizeof *block, &length)) {
        errno = ENOMEM;
        return NULL;
    }
    const int row = row_for(length);
    for (int i = 0; row < KEPT_SIZES && !block && i < KEPT_EACH; i++)
        block = kept[row][i] ? atomic_exchange(&kept[row][i], NULL) : NULL;
    *is_zero = !block;
    length = row < KEPT_SIZES ? SMALLEST << row : length;
    block = block ? block : mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED)
        return NULL;
    block->length = length;
    return block->bytes;
}

WRAP(void *, malloc, size_t size)
{
    return allocate(size, &(bool){0});
}

WRAP(void *, calloc, size_t count, size_t size)
{
    bool is_zero;
    void *bytes = allocate(__builtin_mul_overflow(count, size, &size) ? SIZE_MAX : size, &is_zero);

    return bytes && !is_zero ? memset(bytes, 0, size) : bytes;
}

WRAP(void, free, void *bytes)
{
    struct block *block = bytes ? block_of(bytes) : NULL;
    const int row = block ? row_for(block->length) : KEPT_SIZES;

    for (int i = 0; row < KEPT_SIZES && block && i < KEPT_EACH; i++) {
        if (atomic_compare_exchange_strong(&kept[row][i], &(struct block *){NULL}, block))
            block = NULL;
    }
    if (block)
        munmap(block, block->length);
}

WRAP(void *, realloc, void *bytes, size_t size)
{
    const size_t room = bytes ? block_of(bytes)->length - sizeof(struct block) : 0;

    if (bytes && size <= room)
        return bytes;
    void *larger = __wrap_malloc(size < SIZE_MAX / 2 && size < 2 * room ? 2 * room : size);
    if (larger && bytes) {
        memcpy(larger, bytes, room);
        __wrap_free(bytes);
    }
    return larger;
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
    struct listing *listing = fd < 0 ? NULL : __wrap_calloc(1, sizeof *listing);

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
