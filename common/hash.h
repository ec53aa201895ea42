/* FNV-1a, for what has to do without a library. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define HASH_START 0xcbf29ce484222325U

static inline uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3U;
    return hash;
}

/* Clients and servers compare paths by this. */
static inline uint64_t hash_name(const char *path)
{
    return hash_bytes(HASH_START, path, strlen(path));
}
