/* pattern SEED OFFSET LENGTH...: prints the bytes that `fileio write` writes for the same words. */
#include "tests/programs/pattern.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    static char block[1 << 16];

    for (int i = 1; i + 2 < argc; i += 3) {
        uint64_t seed = parse_bytes(argv[i]), offset = parse_bytes(argv[i + 1]);
        for (uint64_t end = offset + parse_bytes(argv[i + 2]); offset < end; offset += sizeof block) {
            size_t length = end - offset < sizeof block ? end - offset : sizeof block;
            pattern_fill(block, seed, offset, length);
            if (fwrite(block, 1, length, stdout) != length)
                return 1;
        }
    }
    return argc % 3 != 1;
}
