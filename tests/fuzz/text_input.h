/* Hands a fuzzer's bytes to the reader of text files. */
#pragma once

#include "common/text_file.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* The limit is one that the fuzzer's inputs can pass. */
static inline int read_as_text(const void *bytes, size_t length, struct text_file *file)
{
    int fd = memfd_create("input", 0);

    if (fd < 0 || pwrite(fd, bytes, length, 0) != (ssize_t)length)
        abort();

    int error = text_file_read(fd, 3000, file);

    close(fd);
    return error;
}
