#include "tests/world/creates.h"

#include "client/deferred.h"
#include "store/record.h"
#include "tests/world/disks.h"
#include "tests/world/platform.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>

#define FOLDER "/pfs/out"
#define FILES_EACH 1953 /* A million on 512 servers. */

static struct settings settings = {.instance = "simulated",
                                   .run_dir = "/shm",
                                   .state_dir = "/home/state",
                                   .defer = FOLDER,
                                   .dram_size = 4 * CHUNK_BYTES,
                                   .index_memory = MIB,
                                   .max_lag = INFINITY};

/* The simulated disks have no ACLs. */
WRAP(ssize_t, lgetxattr, const char *path, const char *name, void *value, size_t room)
{
    (void)path, (void)name, (void)value, (void)room;
    errno = ENODATA;
    return -1;
}

static void create_files(void *arg)
{
    const struct client_identity identity = {.role = ROLE_POSIX, .node_size = 1};
    char path[64];
    const struct name_request request = {{.verb = NAME_OPEN,
                                          .flags = O_WRONLY | O_CREAT | O_EXCL,
                                          .permissions = 0644,
                                          .flush = FLUSH_MANUAL,
                                          .kind = KIND_POSIX,
                                          .may_draft = true},
                                         .path = path};
    struct client *client;
    struct client_file *file;
    struct name_reply reply;

    (void)arg;
    must(client_connect(&settings, &identity, 0, &client));
    for (int number = 0; number < FILES_EACH; number++) {
        snprintf(path, sizeof path, FOLDER "/file.%d.%d", this_process()->node, number);
        must(client_name_call(client, &request, &reply));
        if (!reply.handle)
            fail("%s is no draft", path);
        must(client_adopt_draft(client, &request, &reply, &file));
        must(client_close(file));
    }
}

static void direct(void *arg)
{
    const int count = *(const int *)arg;
    const struct place place = place_find(0, FOLDER);
    struct thread *threads[MOST_NODES];
    uint64_t most = 0;

    place_create(&place, S_IFDIR | 0700);
    servers_start(&settings, &(struct server_terms){.stay = true, .numa_mask = 1, .descriptor_limit = 1000},
                  count, 1);
    for (int node = 0; node < count; node++)
        threads[node] = thread_start(process_make(node, "rank"), create_files, NULL);
    for (int node = 0; node < count; node++)
        thread_join(threads[node]);
    for (int rank = 0; rank < count; rank++)
        most = max_u64(most, network.handled[rank]);
    const double mean = 2.0 * (double)network_message_count(&network) / count;
    printf("# messages sent and received by a server: mean %.0f, most %ju\n", mean, (uintmax_t)most);
    if ((double)most > 2 * mean)
        fail("the load is not balanced");
}

uint64_t creates_run(uint64_t seed, int servers, bool traces)
{
    world_start(seed, servers, traces);
    world_run(direct, &servers);
    return world_digest();
}
