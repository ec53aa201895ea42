#include "flush/striping/lustre.h"

#include "common/file_key.h"
#include "common/log.h"
#include "flush/striping/lustre_abi.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define OST_INDEX_LIMIT 65536
#define OST_COUNT_SECONDS 60

static struct {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a parameter list */
#define CALL(result, name, parameters) result(*name) parameters;
    LUSTRE_CALLS(CALL)
#undef CALL
} llapi;

static char load_failure[512];

static void *find(void *library, const char *name)
{
    void *symbol = dlsym(library, name);
    if (!symbol)
        (void)snprintf(load_failure, sizeof load_failure, "%s has no %s", LUSTRE_LIBRARY, name);
    return symbol;
}

static void load_once(void)
{
    void *library = dlopen(LUSTRE_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        (void)snprintf(load_failure, sizeof load_failure, "%s", dlerror());
        return;
    }
#define CALL(result, name, parameters) llapi.name = find(library, "llapi_" #name);
    LUSTRE_CALLS(CALL)
#undef CALL
    /* The library would print a line for each file that it fails on. */
    void (*set_verbosity)(int) = dlsym(library, "llapi_msg_set_level");
    if (set_verbosity)
        set_verbosity(0);
}

static int load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    return load_failure[0] ? explain(-ELIBACC, "%s", load_failure) : 0;
}

struct fd_path {
    char text[FILE_LINK_PATH_MAX];
};

/* The library wants a path. This one follows the file through renames. */
static struct fd_path path_of(int fd)
{
    struct fd_path path;
    file_link_path(fd, path.text);
    return path;
}

static bool takes_objects(const struct lustre_statfs *ost)
{
    uint32_t closed =
        LUSTRE_OST_READ_ONLY | LUSTRE_OST_NO_CREATE | LUSTRE_OST_NO_SPACE | LUSTRE_OST_NO_INODES;
    return !(ost->state & closed) && ost->blocks_available > 0;
}

static uint32_t poll_osts(int fd)
{
    struct fd_path path = path_of(fd);
    uint32_t usable = 0;
    for (uint32_t index = 0; index < OST_INDEX_LIMIT; index++) {
        struct lustre_statfs ost = {0};
        struct lustre_uuid uuid = {0};
        int error =
            llapi.obd_statfs(path.text, LUSTRE_STATFS_OST | LUSTRE_STATFS_NODELAY, index, &ost, &uuid);
        if (error == -ENODEV)
            break;
        /* Other errors are a gap in the numbering, or an OST that is inactive or down. */
        if (error == 0 && takes_objects(&ost))
            usable++;
    }
    return usable;
}

int lustre_usable_osts(int fd, uint32_t *count)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct {
        dev_t device;
        time_t until;
        uint32_t count;
    } last;

    int error = load();
    if (error)
        return error;
    struct stat file;
    if (fstat(fd, &file) != 0)
        return -errno;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);

    pthread_mutex_lock(&lock);
    if (last.count == 0 || last.device != file.st_dev || now.tv_sec >= last.until) {
        last.count = poll_osts(fd);
        last.device = file.st_dev;
        last.until = now.tv_sec + OST_COUNT_SECONDS;
    }
    *count = last.count;
    pthread_mutex_unlock(&lock);
    return 0;
}

int lustre_set_stripes(int fd, struct stripe_plan plan, int first_ost)
{
    int error = load();
    if (error)
        return error;
    struct fd_path path = path_of(fd);
    int setter =
        llapi.file_open(path.text, O_WRONLY | O_CLOEXEC, 0, plan.size, first_ost, (int)plan.count, 0);
    if (setter == -EEXIST || setter == -EALREADY)
        return -EEXIST;
    if (setter < 0)
        return explain(setter, "llapi_file_open: %s", strerror(-setter));
    close(setter);
    return 0;
}

int lustre_set_default(int fd)
{
    struct fd_path path = path_of(fd);
    int writer = open(path.text, O_WRONLY | O_CLOEXEC);
    if (writer < 0)
        return -errno;
    close(writer);
    return 0;
}

static int read_component(const struct llapi_layout *layout, struct stripe_plan *stripes)
{
    uint64_t size = 0;
    uint64_t count = 0;
    if (llapi.layout_stripe_size_get(layout, &size) != 0 ||
        llapi.layout_stripe_count_get(layout, &count) != 0)
        return -errno;
    if (size == LUSTRE_LAYOUT_DEFAULT)
        return -ENODATA;
    if (size == 0 || size > STRIPE_SIZE_LIMIT || size % STRIPE_ALIGNMENT != 0)
        return explain(-EPROTO, "its layout is not made of stripes");
    /* Data on the MDT has a count of 0, and a component without objects may say "default" or "all". */
    *stripes = (struct stripe_plan){size, count >= 1 && count <= STRIPE_COUNT_LIMIT ? (uint32_t)count : 1};
    return 0;
}

int lustre_get_stripes(int fd, uint64_t file_size, struct stripe_plan *stripes)
{
    int error = load();
    if (error)
        return error;
    struct llapi_layout *layout = llapi.layout_get_by_fd(fd, 0);
    if (!layout)
        return explain(-errno, "llapi_layout_get_by_fd: %s", strerror(errno));

    error = read_component(layout, stripes);
    uint64_t most = 0;
    for (uint32_t step = LUSTRE_COMPONENT_FIRST; llapi.layout_comp_use(layout, step) == 0;
         step = LUSTRE_COMPONENT_NEXT) {
        struct range extent;
        if (llapi.layout_comp_extent_get(layout, &extent.start, &extent.end) != 0)
            break;
        extent.end = min_u64(extent.end, file_size);
        if (!range_is_empty(extent) && extent.end - extent.start > most) {
            most = extent.end - extent.start;
            error = read_component(layout, stripes);
        }
    }
    llapi.layout_free(layout);
    return error;
}
