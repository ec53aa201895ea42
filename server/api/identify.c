#include "server/api/identify.h"

#include "common/fatal.h"
#include "server/runtime/disk.h"

struct known_disk {
    uint64_t device;
    uint64_t system;
    uint32_t birth_source;
    struct known_disk *next;
};

struct examination {
    int fd;
    struct file_facts *facts;
};

static int examine(void *arg)
{
    const struct examination *examination = arg;

    return file_examine(examination->fd, examination->facts);
}

static const struct known_disk *find_disk(const struct server *server, uint64_t device)
{
    const struct known_disk *disk;

    LL_SEARCH_SCALAR(server->known_disks, disk, device, device);
    return disk;
}

int identify_file(struct request *request, struct file_facts *facts, bool needs_descriptor)
{
    struct server *server = request->server;
    const struct known_disk *disk = find_disk(server, facts->device);
    const bool is_trusted = disk && disk->birth_source == facts->birth_source;

    request->lane = facts->device;
    if (request->fd < 0 && (needs_descriptor || !is_trusted))
        return -ERR_NEEDS_DESCRIPTOR;
    if (is_trusted) {
        facts->key.system = disk->system;
        return 0;
    }
    int error = disk_run(server, request->lane, examine, &(struct examination){request->fd, facts});
    if (!error && !find_disk(server, facts->device)) {
        const struct known_disk found = {facts->device, facts->key.system, facts->birth_source,
                                         server->known_disks};
        server->known_disks = must_copy(&found, sizeof found);
    }
    return error;
}
