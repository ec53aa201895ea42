#include "store/memory.h"

#include "common/direct_calls.h"
#include "common/whole_io.h"
#include "store/record.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

#define SMALL_PAGE 4096

char *memory_map(int fd, uint64_t bytes)
{
    if (bytes == 0)
        return NULL;
    char *room =
        mmap(NULL, bytes + CHUNK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED)
        return NULL;
    uint64_t skip = round_up((uintptr_t)room, CHUNK_BYTES) - (uintptr_t)room;
    if (mmap(room + skip, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED) {
        int saved = errno;
        munmap(room, bytes + CHUNK_BYTES);
        errno = saved;
        return NULL;
    }
    if (skip > 0)
        munmap(room, skip);
    munmap(room + skip + bytes, CHUNK_BYTES - skip);
    madvise(room + skip, bytes, MADV_DONTDUMP); /* A core file should not hold the whole cache. */
    return room + skip;
}

/* The policy stays with the file's pages, and the huge page follows the first small one. */
void memory_prefer_node(char *chunk, int node)
{
    unsigned long mask = 1UL << node;

    syscall(SYS_mbind, chunk, CHUNK_BYTES, MPOL_PREFERRED, &mask, sizeof mask * 8, 0);
}

int memory_prepare(int fd, char *mapping, struct range chunks, bool *huge)
{
    const uint64_t first = chunks.start * CHUNK_BYTES;
    const uint64_t end = chunks.end * CHUNK_BYTES;
    volatile char *bytes = mapping;

    for (uint64_t at = first; *huge && at < end; at += CHUNK_BYTES) {
        if (fallocate(fd, 0, (off_t)at, SMALL_PAGE) != 0)
            return -errno;
        bytes[at] = 0;
    }
    /* All chunks are collapsed in one call, since each call waits for a kernel thread on every core. */
    if (*huge && madvise(mapping + first, end - first, MADV_COLLAPSE) == 0)
        return 0;
    *huge = false;
    if (fallocate(fd, 0, (off_t)first, (off_t)(end - first)) != 0)
        return -errno;
    for (uint64_t at = first; at < end; at += SMALL_PAGE)
        bytes[at] = 0; /* Touching each page now spares the first writer the cost of clearing it. */
    return 0;
}

void memory_populate(char *chunk)
{
    if (madvise(chunk, CHUNK_BYTES, MADV_POPULATE_READ) == 0)
        return;
    /* Before Linux 5.14: a read fault maps 16 pages, where a write fault maps one. */
    for (uint64_t at = 0; at < CHUNK_BYTES; at += 16 * (uint64_t)SMALL_PAGE)
        (void)((volatile char *)chunk)[at];
}

static uint64_t meminfo_field(const char *text, const char *name)
{
    const char *line = strstr(text, name);

    return line ? strtoull(line + strlen(name), NULL, 10) * KIB : 0;
}

bool memory_can_spare(uint64_t bytes)
{
    char text[512] = "";
    int fd = direct_open(AT_FDCWD, "/proc/meminfo", O_RDONLY, 0);

    if (fd < 0)
        return true;
    int64_t got = read_fully(fd, text, sizeof text - 1, 0);
    close(fd);
    uint64_t available = meminfo_field(text, "MemAvailable:");
    return got <= 0 || available == 0 || available > bytes + meminfo_field(text, "MemTotal:") / 10;
}
