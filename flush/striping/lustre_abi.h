/* The part of liblustreapi's binary interface that UniviStor uses. It is the same in Lustre 2.12 to 2.17.
 * Declared here so that the build needs no Lustre headers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define LUSTRE_VOLATILE                                                                                      \
    ".\x0c\x13\x14\x12:VOLATILE" /* Begins the name of a file that is made without one.                      \
                                  */
#define LUSTRE_LIBRARY "liblustreapi.so.1"
#define LUSTRE_MODULE_FOLDER "/sys/fs/lustre"
#define LUSTRE_MAGIC 0x0BD00BD0U

#define LUSTRE_STATFS_OST 2U     /* LL_STATFS_LOV */
#define LUSTRE_STATFS_NODELAY 4U /* LL_STATFS_NODELAY: do not wait for an OST that is down. */

/* enum obd_statfs_state */
#define LUSTRE_OST_READ_ONLY 0x02U
#define LUSTRE_OST_NO_CREATE 0x04U
#define LUSTRE_OST_NO_SPACE 0x20U
#define LUSTRE_OST_NO_INODES 0x40U

#define LUSTRE_LAYOUT_DEFAULT 0x1000000000000002ULL /* LLAPI_LAYOUT_DEFAULT: not decided yet. */
#define LUSTRE_LAYOUT_EXPECTED 1U        /* LLAPI_LAYOUT_GET_EXPECTED: with all that it inherits. */
#define LUSTRE_PATTERN_MDT 2U            /* LLAPI_LAYOUT_MDT */
#define LUSTRE_COMPONENT_EXTENSION 0x40U /* LCME_FL_EXTENSION */
#define LUSTRE_COMPONENT_FIRST 1U        /* enum llapi_layout_comp_use */
#define LUSTRE_COMPONENT_NEXT 3U

/* struct obd_statfs */
struct lustre_statfs {
    uint64_t type, blocks, blocks_free, blocks_available, files, files_free;
    uint8_t id[40];
    uint32_t block_size, name_length;
    uint64_t max_bytes;
    uint32_t state;
    uint32_t unused[9];
};
_Static_assert(sizeof(struct lustre_statfs) == 144, "the kernel fills 144 bytes");

/* struct obd_uuid */
struct lustre_uuid {
    char text[40];
};

struct llapi_layout;

/* CALL(result, name without "llapi_", parameters). The first three return -errno; the rest set errno. */
#define LUSTRE_CALLS(CALL)                                                                                   \
    CALL(int, file_open_pool,                                                                                \
         (const char *path, int flags, int mode, unsigned long long stripe_size, int first_ost,              \
          int stripe_count, int pattern, char *pool))                                                        \
    CALL(int, obd_statfs,                                                                                    \
         (char *path, uint32_t type, uint32_t index, struct lustre_statfs *state, struct lustre_uuid *uuid)) \
    CALL(int, get_poolmembers, (const char *pool, char **members, int most, char *buffer, int bytes))        \
    CALL(struct llapi_layout *, layout_get_by_path, (const char *path, uint32_t flags))                      \
    CALL(int, layout_mirror_count_get, (struct llapi_layout * layout, uint16_t * count))                     \
    CALL(int, layout_comp_flags_get, (const struct llapi_layout *layout, uint32_t *flags))                   \
    CALL(int, layout_pattern_get, (const struct llapi_layout *layout, uint64_t *pattern))                    \
    CALL(int, layout_pool_name_get, (const struct llapi_layout *layout, char *name, size_t room))            \
    CALL(struct llapi_layout *, layout_get_by_fd, (int fd, uint32_t flags))                                  \
    CALL(int, layout_comp_use, (struct llapi_layout * layout, uint32_t position))                            \
    CALL(int, layout_comp_extent_get, (const struct llapi_layout *layout, uint64_t *start, uint64_t *end))   \
    CALL(int, layout_stripe_size_get, (const struct llapi_layout *layout, uint64_t *size))                   \
    CALL(int, layout_stripe_count_get, (const struct llapi_layout *layout, uint64_t *count))                 \
    CALL(void, layout_free, (struct llapi_layout * layout))
