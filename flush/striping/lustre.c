#include "flush/striping/lustre.h"

#include "common/clock.h"
#include "common/fatal.h"
#include "common/file_key.h"
#include "common/log.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define OST_INDEX_LIMIT 65536
#define REMEMBER_SECONDS 60
#define MOST_POOL_OSTS 8192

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

struct pool_members {
    int count; /* Negative if they are not known. */
    char *names[MOST_POOL_OSTS];
    char text[MOST_POOL_OSTS * sizeof(struct lustre_uuid)];
};

/* An OST's name begins with its file system's. */
static struct pool_members *read_pool(const char *pool, const struct lustre_uuid *any_ost)
{
    struct pool_members *members = must_have(malloc(sizeof *members));
    const char *dash = strrchr(any_ost->text, '-');
    char name[sizeof *any_ost + POOL_NAME_MAX];

    snprintf(name, sizeof name, "%.*s.%s", dash ? (int)(dash - any_ost->text) : 0, any_ost->text, pool);
    members->count =
        llapi.get_poolmembers(name, members->names, MOST_POOL_OSTS, members->text, sizeof members->text);
    return members;
}

/* A site may hide its pools' members. Lustre then lowers the count itself. */
static bool is_member(const struct pool_members *members, const struct lustre_uuid *ost)
{
    bool found = !members || members->count == -EACCES;

    for (int i = 0; !found && i < members->count; i++)
        found = strcmp(members->names[i], ost->text) == 0;
    return found;
}

static uint32_t poll_osts(int fd, const char *pool)
{
    struct fd_path path = path_of(fd);
    struct pool_members *members = NULL;
    uint32_t usable = 0;

    for (uint32_t index = 0; index < OST_INDEX_LIMIT; index++) {
        struct lustre_statfs ost = {0};
        struct lustre_uuid uuid = {0};
        int error =
            llapi.obd_statfs(path.text, LUSTRE_STATFS_OST | LUSTRE_STATFS_NODELAY, index, &ost, &uuid);
        if (error == -ENODEV)
            break;
        /* Other errors are a gap in the numbering, or an OST that is inactive or down. */
        if (error || !takes_objects(&ost))
            continue;
        if (*pool && !members)
            members = read_pool(pool, &uuid);
        usable += is_member(members, &uuid);
    }
    free(members);
    return usable;
}

/* Only the metadata server knows the site's `max_stripecount`, and applies it only to a file that asks for
 * all OSTs. */
static uint32_t probe_cap(const char *folder, const char *pool, uint32_t usable)
{
    struct site_layout got = {0};
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/" LUSTRE_VOLATILE "::%x", folder, (unsigned)getpid());
    const int fd = llapi.file_open_pool(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600, 0, -1, -1, 0,
                                        *pool ? (char *)pool : NULL);
    if (fd < 0)
        return UINT32_MAX;
    const bool is_granted = lustre_get_layout(fd, &got) == 0 && got.count == 1;
    const uint32_t count = got.components->stripes.count;
    close(fd);
    /* Where the request is ignored, the file has the default. */
    return is_granted && count > 1 && count < usable ? count : UINT32_MAX;
}

static struct {
    pthread_mutex_t lock;
    uint64_t device;
    char pool[POOL_NAME_MAX];
    double until;
    uint32_t count;
    uint32_t cap;
} last_poll = {.lock = PTHREAD_MUTEX_INITIALIZER};

int lustre_usable_osts(int fd, const char *folder, const char *pool, uint32_t *count)
{
    struct glance glance = {0};
    int error = load();

    error = error ? error : file_glance(fd, "", AT_EMPTY_PATH, &glance);
    if (error)
        return error;
    pthread_mutex_lock(&last_poll.lock);
    const bool is_new =
        last_poll.count == 0 || last_poll.device != glance.device || strcmp(last_poll.pool, pool) != 0;
    if (is_new || seconds_now() > last_poll.until) {
        last_poll.count = poll_osts(fd, pool);
        if (is_new)
            last_poll.cap = last_poll.count > 2 ? probe_cap(folder, pool, last_poll.count) : UINT32_MAX;
        last_poll.count = (uint32_t)min_u64(last_poll.count, last_poll.cap);
        last_poll.device = glance.device;
        last_poll.until = seconds_now() + REMEMBER_SECONDS;
        snprintf(last_poll.pool, sizeof last_poll.pool, "%s", pool);
    }
    *count = last_poll.count;
    pthread_mutex_unlock(&last_poll.lock);
    return *count == 0 && *pool ? explain(-ENODEV, "there is no pool '%s' with a usable OST", pool) : 0;
}

void lustre_note_cap(const char *pool, uint32_t count)
{
    pthread_mutex_lock(&last_poll.lock);
    if (strcmp(last_poll.pool, pool) == 0 && count > 0 && count < last_poll.count)
        last_poll.count = count;
    pthread_mutex_unlock(&last_poll.lock);
}

int lustre_set_stripes(int fd, struct stripe_plan plan, int first_ost, const char *pool)
{
    int error = load();
    if (error)
        return error;
    struct fd_path path = path_of(fd);
    int setter = llapi.file_open_pool(path.text, O_WRONLY | O_CLOEXEC, 0, plan.size, first_ost,
                                      (int)plan.count, 0, *pool ? (char *)pool : NULL);
    if (setter == -EEXIST || setter == -EALREADY)
        return -EEXIST;
    if (setter < 0)
        return explain(setter, "llapi_file_open_pool%s%s: %s", *pool ? " in pool " : "", pool,
                       strerror(-setter));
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

static int read_component(const struct llapi_layout *layout, struct component *component)
{
    uint64_t size = 0;
    uint64_t count = 0;
    uint64_t pattern = 0;

    if (llapi.layout_stripe_size_get(layout, &size) != 0 ||
        llapi.layout_stripe_count_get(layout, &count) != 0 ||
        llapi.layout_pattern_get(layout, &pattern) != 0 ||
        llapi.layout_pool_name_get(layout, component->pool, sizeof component->pool - 1) != 0)
        return explain(-EPROTO, "its layout is not made of stripes");
    if (size == LUSTRE_LAYOUT_DEFAULT)
        return -ENODATA;
    if (size == 0 || size > STRIPE_SIZE_LIMIT || size % STRIPE_ALIGNMENT != 0)
        return explain(-EPROTO, "its layout is not made of stripes");
    component->is_on_mdt = pattern == LUSTRE_PATTERN_MDT;
    if (component->is_on_mdt || count == LUSTRE_LAYOUT_DEFAULT)
        count = 1;
    component->stripes = (struct stripe_plan){size, count <= STRIPE_COUNT_LIMIT ? (uint32_t)count : 0};
    return 0;
}

/* An extension is the room that the component before it grows into. */
static int add_component(const struct llapi_layout *from, struct site_layout *layout)
{
    struct component component = {.extent = {0, UINT64_MAX}};
    uint32_t flags = 0;

    llapi.layout_comp_extent_get(from, &component.extent.start, &component.extent.end);
    llapi.layout_comp_flags_get(from, &flags);
    if (flags & LUSTRE_COMPONENT_EXTENSION && layout->count > 0) {
        layout->components[layout->count - 1].extent.end = component.extent.end;
        layout->extends_itself = true;
        return 0;
    }
    const int error = read_component(from, &component);
    if (!error)
        layout->components[layout->count++] = component;
    return error;
}

/* Frees `from`. */
static int take_layout(struct llapi_layout *from, struct site_layout *layout)
{
    uint16_t mirrors = 1;

    if (!from)
        return explain(-errno, "cannot read a layout: %s", strerror(errno));
    llapi.layout_mirror_count_get(from, &mirrors);
    *layout = (struct site_layout){.is_mirrored = mirrors > 1};
    llapi.layout_comp_use(from, LUSTRE_COMPONENT_FIRST);
    int error = add_component(from, layout);
    while (!error && layout->count < MOST_COMPONENTS &&
           llapi.layout_comp_use(from, LUSTRE_COMPONENT_NEXT) == 0)
        error = add_component(from, layout);
    llapi.layout_free(from);
    return error;
}

int lustre_get_layout(int fd, struct site_layout *layout)
{
    const int error = load();

    return error ? error : take_layout(llapi.layout_get_by_fd(fd, 0), layout);
}

int lustre_get_default(const char *folder, struct site_layout *layout)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct {
        char *folder;
        double until;
        struct site_layout layout;
    } last;
    int error = load();

    if (error)
        return error;
    pthread_mutex_lock(&lock);
    if (!last.folder || strcmp(last.folder, folder) != 0 || seconds_now() > last.until) {
        error = take_layout(llapi.layout_get_by_path(folder, LUSTRE_LAYOUT_EXPECTED), &last.layout);
        must_set_text(&last.folder, error ? NULL : folder);
        last.until = seconds_now() + REMEMBER_SECONDS;
    }
    *layout = last.layout;
    pthread_mutex_unlock(&lock);
    return error;
}
