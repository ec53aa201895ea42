#include "cli/manifest.h"

#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static bool exists(const char *path)
{
    return strlen(path) % 3 == 1;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct text_file file;
    char path[PATH_MAX];

    if (text_file_decode(bytes, length, &file) != 0)
        return 0;
    for (char *line; (line = text_file_next(&file));)
        if (manifest_path(line, exists, path) == 0 && path[0] && !exists(path))
            abort();
    text_file_close(&file);
    return 0;
}
