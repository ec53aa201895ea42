/* Any bytes as a manifest: a line that names a file is that file, and no line gives a path that is missing.
 */
#include "cli/manifest.h"
#include "tests/fuzz/text_input.h"

#include <stdint.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static bool exists(const char *path)
{
    return strlen(path) % 3 == 1;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct text_file file;

    if (read_as_text(bytes, length, &file) != 0)
        return 0;
    for (char *line; (line = text_file_next(&file));) {
        const size_t whole = strlen(line);
        const bool literal = exists(line);
        const char *path;
        int error = manifest_path(line, exists, &path);

        if (literal && (error || path != line || strlen(path) != whole))
            abort();
        if (!error && path && !exists(path))
            abort();
    }
    text_file_close(&file);
    return 0;
}
