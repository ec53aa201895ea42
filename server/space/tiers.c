#include "server/space/tiers.h"

#include "common/direct_calls.h"
#include "common/fatal.h"
#include "common/folders.h"
#include "server/member/catalog_writer.h"
#include "server/member/descriptors.h"
#include "server/member/logs.h"
#include "server/runtime/disk.h"
#include "server/runtime/peers.h"
#include "server/runtime/task.h"
#include "store/log_file.h"
#include "store/names.h"

#include <stdio.h>
#include <sys/statvfs.h>

#define LAST_LOG_BYTES (4096 * GIB)

struct tiers {
    char *index;
    struct mutex making_last_log;
};

static const char *folder_of(const struct settings *settings, enum tier tier)
{
    return tier == TIER_SSD ? settings->ssd_dir : tier == TIER_BB ? settings->bb_dir : settings->pfs_dir;
}

static void warn_of(const struct server *server, enum tier tier, int error)
{
    log_warning("cannot write to the %s tier in %s on %s: %s. Going on without it.", tier_name(tier),
                folder_of(&server->settings, tier), server->host, error_text(error));
}

void tier_give_up(struct server *server, enum tier tier, int error)
{
    if (!logs_pool(server)->tiers[tier].closed)
        warn_of(server, tier, error);
    logs_pool(server)->tiers[tier].closed = true;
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
    const int first = peers_first_with(server, error != 0);

    if (first == server->rank && tier == TIER_PFS)
        log_warning("cannot use %s for the last log on %s: %s. Using the current folder.", folder,
                    server->host, error_text(error));
    else if (first == server->rank)
        warn_of(server, tier, error);
    if (error || !*folder) {
        *folder = '\0';
        return 0;
    }
    return (wanted ? wanted : free_bytes / 10 * 9) / (uint64_t)sharers / CHUNK_BYTES;
}

struct new_log {
    const struct server *server;
    enum tier tier;
    char folder[PATH_MAX];
    char path[PATH_MAX];
    int fd;
};

static int create_log(void *arg)
{
    struct new_log *log = arg;
    char whole[PATH_MAX];

    if (!realpath(log->folder, whole))
        return -errno;
    log_file_path(log->path, whole, log->server->run, log->server->rank, tier_name(log->tier));
    log->fd = direct_open(AT_FDCWD, log->path, O_RDWR | O_CREAT | O_EXCL, 0600);
    return log->fd < 0 ? log->fd : 0;
}

static int remove_log(void *arg)
{
    const struct new_log *log = arg;

    direct_unlink(AT_FDCWD, log->path, 0);
    close(log->fd);
    return 0;
}

static int adopt_log(struct server *server, const struct new_log *log)
{
    int error = catalog_note_log(server, log->tier, log->path);

    if (!error)
        logs_add(server, log->tier, log->path, log->fd);
    return error;
}

static int make_last_log_in(struct server *server, const char *folder, int length)
{
    struct new_log log = {.server = server, .tier = TIER_PFS};

    snprintf(log.folder, sizeof log.folder, "%.*s", length, folder);
    int error = disk_run(server, LANE_OF_TIER(TIER_PFS), create_log, &log);
    if (!error && (error = adopt_log(server, &log)) != 0)
        disk_run(server, LANE_OF_TIER(TIER_PFS), remove_log, &log);
    return error;
}

/* Unless the user named a folder, it goes to the current one, or else beside the file that was opened last.
 */
int tiers_make_last_log(struct server *server)
{
    const char *wanted = server->settings.pfs_dir;

    mutex_lock(&server->tiers->making_last_log);
    int error =
        logs_path(server, TIER_PFS) ? 0 : make_last_log_in(server, *wanted ? wanted : ".", PATH_MAX - 1);
    const char *newest = error && !*wanted ? descriptors_newest_path(server) : NULL;
    if (newest)
        error = make_last_log_in(server, newest, (int)(strrchr(newest, '/') - newest) + 1);
    mutex_unlock(&server->tiers->making_last_log);
    return error;
}

static void make_log(struct server *server, enum tier tier)
{
    struct new_log log = {.server = server, .tier = tier};

    snprintf(log.folder, sizeof log.folder, "%s", folder_of(&server->settings, tier));
    int error = create_log(&log);
    if (!error && (error = adopt_log(server, &log)) != 0)
        remove_log(&log);
    if (error)
        tier_give_up(server, tier, error);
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
    must_set_text(&server->tiers->index, path);
}

const char *tiers_index_folder(const struct server *server)
{
    return server->tiers->index;
}

int tiers_create(struct server *server, uint32_t numa_nodes)
{
    const struct settings *settings = &server->settings;
    uint64_t chunks[TIER_COUNT] = {settings->dram_size / (uint64_t)server->local_count / CHUNK_BYTES};

    server->tiers = NEW(struct tiers);
    chunks[TIER_SSD] = size_tier(server, TIER_SSD, settings->ssd_size, server->local_count);
    chunks[TIER_BB] = size_tier(server, TIER_BB, settings->bb_size, server->count);
    size_tier(server, TIER_PFS, 0, 1);
    chunks[TIER_PFS] = LAST_LOG_BYTES / CHUNK_BYTES;
    name_index(server);

    int error = logs_start(server, chunks, numa_nodes);
    if (!error)
        error = catalog_writer_start(server, server->tiers->index);
    if (error)
        return explain(error,
                       "cannot make the cache in %s: %s. Free some space there, or set UNIVISTOR_RUN_DIR",
                       server->folder, error_text(error));
    for (enum tier tier = TIER_SSD; tier < TIER_PFS; tier++) {
        if (chunks[tier] > 0)
            make_log(server, tier);
    }
    return 0;
}

/* The catalog names the other logs, so it goes after them. */
void tiers_remove(struct server *server)
{
    char path[PATH_MAX];

    for (enum tier tier = TIER_SSD; tier < TIER_COUNT; tier++) {
        if (logs_path(server, tier))
            direct_unlink(AT_FDCWD, logs_path(server, tier), 0);
    }
    if (server->tiers && server->tiers->index)
        remove_flat_folder(server->tiers->index);
    run_file_path(path, server->folder, server->run, server->rank, RUN_CATALOG);
    direct_unlink(AT_FDCWD, path, 0);
    if (logs_path(server, TIER_DRAM))
        direct_unlink(AT_FDCWD, logs_path(server, TIER_DRAM), 0);
}
