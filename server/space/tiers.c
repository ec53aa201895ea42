#include "server/space/tiers.h"

#include "common/direct_calls.h"
#include "common/fatal.h"
#include "common/folders.h"
#include "common/value.h"
#include "server/member/catalog_writer.h"
#include "server/member/descriptors.h"
#include "server/member/logs.h"
#include "server/runtime/disk.h"
#include "server/runtime/peers.h"
#include "server/runtime/task.h"
#include "server/space/catalog_copies.h"
#include "store/log_file.h"
#include "store/names.h"

#include <stdio.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#define LAST_LOG_BYTES (4096 * GIB)

struct tiers {
    char *index;
    struct mutex making_last_log;
    bool told_of_limit; /* The user has been warned that `ulimit -f` has stopped the last log. */
};

static const char *folder_of(const struct settings *settings, enum tier tier)
{
    return tier == TIER_SSD ? settings->ssd_dir : tier == TIER_BB ? settings->bb_dir : settings->pfs_dir;
}

/* Returns the soft limit on a resource, or UINT64_MAX if there is none. */
static uint64_t limit_on(int resource)
{
    struct rlimit limit;

    return getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX : limit.rlim_cur;
}

static void warn_of(const struct server *server, enum tier tier, int error)
{
    log_warning("cannot write to the %s tier in %s on %s: %s. %sGoing on without it.", tier_name(tier),
                folder_of(&server->settings, tier), server->host, error_text(error),
                error == -EFBIG ? "Check the program's `ulimit -f`. " : "");
}

/* A log is one file, and a program that writes beyond `ulimit -f` is killed by SIGXFSZ. */
static uint64_t chunks_in_one_file(void)
{
    return limit_on(RLIMIT_FSIZE) / CHUNK_BYTES;
}

static void warn_of_short_log(const struct server *server, const char *log)
{
    log_warning("`ulimit -f` keeps the %s on %s to %s. Raise it before the servers start.", log, server->host,
                size_text(chunks_in_one_file() * CHUNK_BYTES).text);
}

/* Collective, so that a limit that all nodes have draws one warning. */
static uint64_t fit_in_one_file(const struct server *server, const char *log, uint64_t chunks)
{
    if (peers_first_with(server, chunks > chunks_in_one_file()) == server->rank)
        warn_of_short_log(server, log);
    return min_u64(chunks, chunks_in_one_file());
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

static int name_log(void *arg)
{
    struct new_log *log = arg;
    char whole[PATH_MAX];

    if (!realpath(log->folder, whole))
        return -errno;
    log_file_path(log->path, whole, log->server->run, log->server->rank, tier_name(log->tier));
    return 0;
}

static int create_log(void *arg)
{
    struct new_log *log = arg;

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

/* `run` carries out the work on the disk. */
static int start_log(struct server *server, struct new_log *log,
                     int (*run)(struct server *server, int (*work)(void *log), struct new_log *log))
{
    int error = run(server, name_log, log);

    error = error ? error : catalog_note_planned_log(server, log->tier, log->path);
    error = error ? error : run(server, create_log, log);
    if (error)
        return error;
    error = catalog_note_log(server, log->tier, log->path);
    if (error)
        run(server, remove_log, log);
    else
        logs_add(server, log->tier, log->path, log->fd);
    return error;
}

static int run_on_worker(struct server *server, int (*work)(void *log), struct new_log *log)
{
    return disk_run(server, LANE_OF_TIER(log->tier), work, log);
}

/* This serves during the server's start, when it has no workers yet. */
static int run_at_once(struct server *server, int (*work)(void *log), struct new_log *log)
{
    (void)server;
    return work(log);
}

static int make_last_log_in(struct server *server, const char *folder, int length)
{
    struct new_log log = {.server = server, .tier = TIER_PFS};

    snprintf(log.folder, sizeof log.folder, "%.*s", length, folder);
    return start_log(server, &log, run_on_worker);
}

/* Unless the user named a folder, the last log goes to the current one, or else beside the file that was
 * opened last. */
int tiers_make_last_log(struct server *server)
{
    const char *wanted = server->settings.pfs_dir;

    if (!server->tiers->told_of_limit && pool_available(logs_pool(server), TIER_PFS) == 0 &&
        logs_pool(server)->tiers[TIER_PFS].capacity == chunks_in_one_file()) {
        server->tiers->told_of_limit = true;
        warn_of_short_log(server, "last log");
    }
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
    const int error = start_log(server, &log, run_at_once);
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

/* `needed` is a lower bound. The control segment counts in full, though little of it is ever touched. */
static int explain_limit(const struct server *server, int error, char flag, uint64_t limit, uint64_t needed)
{
    return explain(
        error,
        "cannot make the cache on %s: `ulimit -%c` allows %s, and it needs more than %s. Raise that limit%s.",
        server->host, flag, size_text(limit).text, size_text(max_u64(limit, needed)).text,
        needed > limit && limit > sizeof(struct control) ? ", or lower UNIVISTOR_DRAM_SIZE" : "");
}

static int explain_no_cache(const struct server *server, int error)
{
    const uint64_t dram = server->settings.dram_size / (uint64_t)server->local_count;
    const uint64_t shared = dram + sizeof(struct control);
    const uint64_t file_size = limit_on(RLIMIT_FSIZE);
    const uint64_t addresses = limit_on(RLIMIT_AS);
    const uint64_t data = limit_on(RLIMIT_DATA);

    if (error == -EFBIG && file_size != UINT64_MAX)
        return explain_limit(server, error, 'f', file_size, max_u64(dram, sizeof(struct control)));
    /* Shared memory counts as addresses but not as data. */
    if (error == -ENOMEM && addresses != UINT64_MAX && (addresses < shared || addresses - shared <= data))
        return explain_limit(server, error, 'v', addresses, shared);
    if (error == -ENOMEM && data != UINT64_MAX)
        return explain_limit(server, error, 'd', data, 0);
    return explain(error, "cannot make the cache in %s: %s. %s.", server->folder, error_text(error),
                   error == -EMFILE   ? "Raise `ulimit -n`"
                   : error == -ENOMEM ? "Lower UNIVISTOR_DRAM_SIZE"
                                      : "Free some space there, or set UNIVISTOR_RUN_DIR");
}

int tiers_create(struct server *server, uint64_t numa_mask)
{
    const struct settings *settings = &server->settings;
    uint64_t chunks[TIER_COUNT] = {settings->dram_size / (uint64_t)server->local_count / CHUNK_BYTES};

    server->tiers = NEW(struct tiers);
    chunks[TIER_SSD] = size_tier(server, TIER_SSD, settings->ssd_size, server->local_count);
    chunks[TIER_BB] = size_tier(server, TIER_BB, settings->bb_size, server->count);
    size_tier(server, TIER_PFS, 0, 1);
    chunks[TIER_SSD] = fit_in_one_file(server, "ssd tier", chunks[TIER_SSD]);
    chunks[TIER_BB] = fit_in_one_file(server, "bb tier", chunks[TIER_BB]);
    chunks[TIER_PFS] = min_u64(LAST_LOG_BYTES / CHUNK_BYTES, chunks_in_one_file());
    name_index(server);

    int error = logs_start(server, chunks, numa_mask);
    if (!error)
        error = catalog_writer_start(server, server->tiers->index);
    if (error)
        return explain_no_cache(server, error);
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
    catalog_copies_remove(server);
    names_remove(server->folder, server->run, server->rank);
    run_file_path(path, server->folder, server->run, server->rank, RUN_CATALOG);
    direct_unlink(AT_FDCWD, path, 0);
    if (logs_path(server, TIER_DRAM))
        direct_unlink(AT_FDCWD, logs_path(server, TIER_DRAM), 0);
}
