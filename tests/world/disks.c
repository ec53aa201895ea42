#include "tests/world/disks.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define FILE_ROOM (4 * GIB) /* Of address space. */
#define PAGE 4096
#define CALL_TIME 200
#define SLOW_CALL_TIME (20 * MILLISECONDS)
#define OPEN_FILES "/proc/self/fd/"

static const char *const mount_points[DISK_KINDS] = {"shm", "ssd", "local", "pfs", "bb", "scratch", "home"};

static struct {
    struct disk disks[MOST_NODES + 2][DISK_KINDS]; /* A login node, and then the shared ones. */
    struct open_file *open;
    struct inode **written; /* That have had unsynced writes. */
    size_t written_count;
    uint64_t last_inode;
} all;

struct inode *inode_make(struct disk *disk, uint32_t mode)
{
    struct inode *inode = NEW(struct inode);

    *inode = (struct inode){
        .disk = disk, .number = all.last_inode += 1 + pick(9), .mode = mode, .mtime = network.now};
    return inode;
}

struct disk *disk_of(int node, enum disk_kind kind)
{
    const int owner = kind >= DISK_PFS || node < 0 ? MOST_NODES + 1 : node;
    struct disk *disk = &all.disks[owner][kind];

    if (!disk->root) {
        *disk = (struct disk){.kind = kind, .device = 1 + kind};
        disk->root = inode_make(disk, S_IFDIR | 0777);
        disk->root->links = 1;
    }
    return disk;
}

int disk_call(struct disk *disk, const char *what, const char *path)
{
    process_take_step();
    if (!disk || disk->kind == DISK_SHM)
        return 0;
    if (is_on_event_thread())
        fail("a server's event thread calls %s on %s", what, path);
    thread_sleep(1 + pick(one_in(50) ? SLOW_CALL_TIME : CALL_TIME));
    while (network.now < disk->stalled_until)
        thread_sleep(disk->stalled_until - network.now);
    process_take_step();
    const int error = network.now < disk->failing_until && one_in(disk->failure_odds) ? disk->failure : 0;
    trace("%s %s%s%s", what, path, error ? ": " : "", error ? strerror(error) : "");
    return error;
}

void disks_lose_node(int node)
{
    for (size_t i = 0; i < all.written_count; i++)
        inode_sync(all.written[i], node, false);
    for (enum disk_kind kind = 0; kind < DISK_PFS; kind++)
        disk_of(node, kind)->root->names = NULL;
}

static struct name *find_name(const struct inode *folder, const char *text, size_t length)
{
    struct name *name = folder->names;

    while (name && (strncmp(name->text, text, length) != 0 || name->text[length] != '\0'))
        name = name->next;
    return name;
}

struct place place_find(int node, const char *path)
{
    struct place place = {.error = ENOENT};
    size_t length = strcspn(path + 1, "/");

    if (strncmp(path, OPEN_FILES, strlen(OPEN_FILES)) == 0) {
        struct inode *inode = open_file_of((int)strtol(path + strlen(OPEN_FILES), NULL, 10))->inode;
        return (struct place){.disk = inode->disk, .inode = inode};
    }
    for (enum disk_kind kind = 0; *path == '/' && kind < DISK_KINDS; kind++) {
        if (strlen(mount_points[kind]) == length && strncmp(path + 1, mount_points[kind], length) == 0)
            place = (struct place){.disk = disk_of(node, kind), .inode = disk_of(node, kind)->root};
    }
    for (path += 1 + length; !place.error && *path && path[1]; path += 1 + length) {
        if (!place.inode || !S_ISDIR(place.inode->mode))
            return (struct place){.disk = place.disk, .error = place.inode ? ENOTDIR : ENOENT};
        length = strcspn(path + 1, "/");
        const struct name *name = find_name(place.inode, path + 1, length);
        place = (struct place){place.disk, place.inode, path + 1, name ? name->inode : NULL, 0};
    }
    return place;
}

void place_link(const struct place *place, struct inode *inode)
{
    struct name *name = NEW(struct name);

    INVARIANT(place->name);
    *name = (struct name){.text = must_have(strdup(place->name)), .inode = inode};
    DL_APPEND(place->folder->names, name);
    inode->links++;
}

struct inode *place_create(const struct place *place, uint32_t mode)
{
    struct inode *inode = inode_make(place->disk, mode);

    place_link(place, inode);
    return inode;
}

static void remove_name(const struct place *place)
{
    INVARIANT(place->name);
    struct name *name = find_name(place->folder, place->name, strlen(place->name));

    DL_DELETE(place->folder->names, name);
    place->inode->links--;
}

void place_unlink(const struct place *place, int node, const char *path)
{
    remove_name(place);
    for (struct open_file *file = all.open; file; file = file->next)
        file->is_unlinked |=
            file->node == node && file->inode == place->inode && strcmp(file->path, path) == 0;
}

void place_rename(int node, const char *from, const char *to)
{
    const struct place source = place_find(node, from);
    const struct place target = place_find(node, to);
    const size_t length = strlen(from);

    if (target.inode)
        place_unlink(&target, node, to);
    place_link(&target, source.inode);
    remove_name(&source);
    for (struct open_file *file = all.open; file; file = file->next) {
        if (file->node == node && strncmp(file->path, from, length) == 0 && strchr("/", file->path[length]))
            must(asprintf(&file->path, "%s%s", to, file->path + length) < 0);
    }
}

static char *reserve(char **bytes)
{
    if (!*bytes)
        *bytes =
            mmap(NULL, FILE_ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (*bytes == MAP_FAILED)
        fail("there is no address space for another file");
    return *bytes;
}

bool inode_is_behind(const struct inode *inode)
{
    struct mark mark;

    return mark_parse(inode->mark, inode->mark_length, &mark) == 0 && mark.state != MARK_UNCLOSED;
}

char *inode_bytes(struct inode *inode)
{
    return reserve(&inode->bytes);
}

const char *inode_durable_bytes(struct inode *inode)
{
    return reserve(&inode->durable);
}

void inode_write(struct inode *inode, int node, const void *bytes, struct range range)
{
    if (range.end > FILE_ROOM)
        fail("a write reaches offset %ju", (uintmax_t)range.end);
    memcpy(inode_bytes(inode) + range.start, bytes, range.end - range.start);
    inode->size = max_u64(inode->size, range.end);
    inode->mtime = inode->ctime = network.now;
    if (inode->disk->kind != DISK_PFS && inode->disk->kind != DISK_LOCAL)
        return;
    if (!inode->unsynced)
        APPEND(all.written, all.written_count, inode);
    APPEND(inode->unsynced, inode->unsynced_count, (struct unsynced){node, range});
}

/* Fresh pages are zeros, and cost nothing until they are touched. */
static void clear(char *bytes, struct range range)
{
    const uint64_t whole_pages = round_up(range.start, PAGE);

    if (!bytes || range_is_empty(range))
        return;
    memset(bytes + range.start, 0, whole_pages - range.start);
    if (range.end > whole_pages &&
        mmap(bytes + whole_pages, range.end - whole_pages, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) == MAP_FAILED)
        fail("cannot clear a file");
}

void inode_resize(struct inode *inode, uint64_t size)
{
    clear(inode->bytes, (struct range){size, inode->size});
    clear(inode->durable, (struct range){size, inode->size});
    inode->size = size;
    inode->mtime = inode->ctime = network.now;
}

void inode_sync(struct inode *inode, int node, bool succeeds)
{
    size_t kept = 0;

    for (size_t i = 0; i < inode->unsynced_count; i++) {
        const struct range range = inode->unsynced[i].range;
        char *durable = reserve(&inode->durable) + range.start;
        char *bytes = inode->bytes + range.start;

        if (inode->unsynced[i].node == node)
            memcpy(succeeds ? durable : bytes, succeeds ? bytes : durable, range.end - range.start);
        else
            inode->unsynced[kept++] = inode->unsynced[i];
    }
    inode->unsynced_count = kept;
}

void open_file_unlock(struct open_file *file)
{
    if (file->lock)
        LL_DELETE2(file->inode->locks, file, next_lock);
    file->lock = 0;
}

static void close_file(struct description *description)
{
    struct open_file *file = (struct open_file *)description;

    open_file_unlock(file);
    DL_DELETE(all.open, file);
}

int inode_open(struct inode *inode, const char *path, int flags)
{
    struct open_file *file = NEW(struct open_file);

    if (strncmp(path, OPEN_FILES, strlen(OPEN_FILES)) == 0)
        path = open_file_of((int)strtol(path + strlen(OPEN_FILES), NULL, 10))->path;
    *file = (struct open_file){.description.on_close = close_file,
                               .inode = inode,
                               .flags = flags,
                               .node = this_process()->node,
                               .path = must_have(strdup(path))};
    DL_APPEND(all.open, file);
    return descriptor_add(&file->description);
}

struct open_file *open_file_of(int fd)
{
    struct description *description = descriptor_find(fd);

    if (description->is_socket)
        fail("descriptor %d is used as a file, but is a socket", fd);
    return (struct open_file *)description;
}
