#include "common/memory_limit.h"
#include "common/text.h"

#include "common/range.h"
#include "common/text_file.h"
#include "common/value.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static uint64_t read_limit(const char *path)
{
    uint64_t limit = UINT64_MAX;
    struct text_file file;

    if (text_file_open(path, KIB, &file) == 0) {
        const char *line = text_file_next(&file);

        if (line)
            parse_count(line, &limit);
        text_file_close(&file);
    }
    return limit;
}

/* Slurm limits the job's group, which is some levels above the task's. */
static uint64_t least_on_the_way_up(const char *root, const char *controller, char *group, const char *name)
{
    uint64_t limit = UINT64_MAX;

    for (;;) {
        char path[PATH_MAX];
        char *slash = strrchr(group, '/');

        snprintf(path, sizeof path, "%s/%s%s/%s", root, controller, group, name);
        limit = min_u64(limit, read_limit(path));
        if (!slash)
            return limit;
        *slash = '\0';
    }
}

uint64_t cgroup_memory_limit(const char *membership, const char *root)
{
    uint64_t limit = UINT64_MAX;
    struct text_file file;

    if (text_file_open(membership, MIB, &file) != 0)
        return limit;
    for (char *line; (line = text_file_next(&file));) {
        char *version_1 = strstr(line, ":memory:");

        if (version_1)
            limit = min_u64(limit, least_on_the_way_up(root, "memory", version_1 + strlen(":memory:"),
                                                       "memory.limit_in_bytes"));
        else if (starts_with(line, "0::"))
            limit = min_u64(limit, least_on_the_way_up(root, "", line + strlen("0::"), "memory.max"));
    }
    text_file_close(&file);
    return limit;
}

uint64_t memory_limit(void)
{
    uint64_t physical = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);

    return min_u64(physical, cgroup_memory_limit("/proc/self/cgroup", "/sys/fs/cgroup"));
}
