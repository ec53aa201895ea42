/* The logs of all tiers: their sizes, their files, and their end. */
#include "server/member.h"

#include "common/direct_calls.h"
#include "common/folders.h"
#include "recovery/names.h"

#include <mpi.h>
#include <numa.h>
#include <stdio.h>
#include <sys/statvfs.h>

#define LAST_LOG_BYTES (4096 * GIB)

uint64_t run_dir_reserve(uint64_t total)
{
    return max_u64(8 * MIB, min_u64(64 * MIB, total / 2));
}

static const char *folder_of(const struct settings *settings, enum tier tier)
{
    return tier == TIER_SSD ? settings->ssd_dir : tier == TIER_BB ? settings->bb_dir : settings->pfs_dir;
}

static void warn_of(const struct server *server, enum tier tier, int error)
{
    log_warning("cannot write to the %s tier in %s on %s: %s. Going on without it.", tier_name(tier),
                folder_of(&server->settings, tier), server->host, strerror(-error));
}

void tier_give_up(struct server *server, enum tier tier, int error)
{
    if (!server->pool.tiers[tier].closed)
        warn_of(server, tier, error);
    server->pool.tiers[tier].closed = true;
}

static int check_folder(const char *folder, uint64_t *free_bytes)
{
    struct statvfs room;

    if (statvfs(folder, &room) != 0 || faccessat(AT_FDCWD, folder, W_OK | X_OK, AT_EACCESS) != 0)
        return -errno;
    *free_bytes = (uint64_t)room.f_bavail * room.f_frsize;
    return 0;
}

/* Collective, so that a folder that all nodes lack draws one warning. Clears a folder that cannot be used. */
static uint64_t size_tier(struct server *server, enum tier tier, uint64_t wanted, int sharers)
{
    char *folder = (char *)folder_of(&server->settings, tier);
    uint64_t free_bytes = 0;
    int error = *folder ? check_folder(folder, &free_bytes) : 0;
    int mine = error ? server->rank : server->count;
    int first;

    MPI_Allreduce(&mine, &first, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    if (first == server->rank && tier == TIER_PFS)
        log_warning("cannot use %s for the last log on %s: %s. Using the current folder.", folder,
                    server->host, strerror(-error));
    else if (first == server->rank)
        warn_of(server, tier, error);
    if (error || !*folder) {
        *folder = '\0';
        return 0;
    }
    return (wanted ? wanted : free_bytes / 10 * 9) / (uint64_t)sharers / CHUNK_BYTES;
}

static int make_log(struct server *server, enum tier tier, const char *folder)
{
    char whole[PATH_MAX];
    char path[PATH_MAX];

    if (!realpath(folder, whole))
        return -errno;
    log_file_path(path, whole, server->run, server->rank, tier_name(tier));
    int fd = direct_open(AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL, 0600);
    if (fd < 0)
        return fd;
    int error = journal_note_log(server, tier, path);
    if (error) {
        direct_unlink(AT_FDCWD, path, 0);
        close(fd);
        return error;
    }
    server->pool.tiers[tier].fd = fd;
    server->space.logs[tier] = must_have(strdup(path));
    return 0;
}

int tiers_make_last_log(struct server *server)
{
    const char *wanted = server->settings.pfs_dir;
    char beside[PATH_MAX];

    if (server->pool.tiers[TIER_PFS].fd >= 0)
        return 0;
    int error = make_log(server, TIER_PFS, *wanted ? wanted : ".");
    if (!error || *wanted || !server->holding)
        return error;
    snprintf(beside, sizeof beside, "%s", server->holding->prev->path);
    strrchr(beside, '/')[1] = '\0';
    return make_log(server, TIER_PFS, beside);
}

static int make_pool(struct server *server, const uint64_t chunks[TIER_COUNT])
{
    uint32_t lanes = numa_available() < 0 ? 1 : (uint32_t)min_u64((uint64_t)numa_max_node() + 1, MAX_LANES);
    char path[PATH_MAX];

    run_file_path(path, server->folder, server->run, server->rank, RUN_POOL);
    /* This lock tells recovery that the server lives. Clients get another descriptor, or they would share it.
     */
    int lock = lock_file(path);
    int fd = lock < 0 ? lock : file_reopen(lock, O_RDWR);
    if (fd < 0)
        return fd;
    server->space.logs[TIER_DRAM] = must_have(strdup(path));
    server->control_fd = control_create(chunks, lanes, &server->control);
    return server->control_fd < 0 ? server->control_fd
                                  : pool_init(&server->pool, server->control, server->run, fd);
}

static void name_index(struct server *server)
{
    const struct settings *settings = &server->settings;
    char folder[PATH_MAX];
    char path[PATH_MAX];

    if (!realpath(*settings->ssd_dir   ? settings->ssd_dir
                  : *settings->pfs_dir ? settings->pfs_dir
                                       : ".",
                  folder))
        return;
    log_file_path(path, folder, server->run, server->rank, "index");
    server->space.index = must_have(strdup(path));
}

int tiers_create(struct server *server)
{
    const struct settings *settings = &server->settings;
    uint64_t chunks[TIER_COUNT] = {settings->dram_size / (uint64_t)server->local_count / CHUNK_BYTES};

    chunks[TIER_SSD] = size_tier(server, TIER_SSD, settings->ssd_size, server->local_count);
    chunks[TIER_BB] = size_tier(server, TIER_BB, settings->bb_size, server->count);
    size_tier(server, TIER_PFS, 0, 1);
    chunks[TIER_PFS] = LAST_LOG_BYTES / CHUNK_BYTES;
    name_index(server);

    int error = make_pool(server, chunks);
    if (!error)
        error = journal_start(server);
    if (error)
        return explain(error,
                       "cannot make the cache in %s: %s. Free some space there, or set UNIVISTOR_RUN_DIR",
                       server->folder, strerror(-error));
    for (enum tier tier = TIER_SSD; tier < TIER_PFS; tier++) {
        error = chunks[tier] > 0 ? make_log(server, tier, folder_of(settings, tier)) : 0;
        if (error)
            tier_give_up(server, tier, error);
    }
    return 0;
}

/* The catalog names the other logs, so it goes after them. */
void tiers_remove(struct server *server)
{
    char path[PATH_MAX];

    for (enum tier tier = TIER_SSD; tier < TIER_COUNT; tier++) {
        if (server->space.logs[tier])
            direct_unlink(AT_FDCWD, server->space.logs[tier], 0);
    }
    if (server->space.index)
        remove_flat_folder(server->space.index);
    run_file_path(path, server->folder, server->run, server->rank, RUN_CATALOG);
    direct_unlink(AT_FDCWD, path, 0);
    if (server->space.logs[TIER_DRAM])
        direct_unlink(AT_FDCWD, server->space.logs[TIER_DRAM], 0);
}
