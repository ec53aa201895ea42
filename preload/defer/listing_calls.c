/* These calls list a folder: first what the disk has, and then the drafts that the disk has not shown. The
 * drafts are asked for first, so one that is made real meanwhile is seen once. */
#include "preload/interpose.h"

#include "common/mark.h"
#include "common/text.h"
#include "preload/defer/detour.h"
#include "preload/defer/stand_in.h"

#include <dirent.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define OUR_SIGN (-0x5556) /* This marks our listings. libc's DIR begins with a descriptor instead. */
#define DOTS 2

_Static_assert(sizeof(struct dirent) == sizeof(struct dirent64), "a 64-bit system has one kind of entry");

/* What a program frees has to come from libc. */
void *__real_malloc(size_t size);
void *__real_realloc(void *bytes, size_t size);
void __real_free(void *bytes);

struct listing {
    int sign;
    int fd;
    int error; /* This is the error of the last fetch. */
    DIR *disk; /* NULL while the folder is a draft. */
    uint64_t id;
    char *names;
    struct listed_name **sorted; /* A name's id is set to 0 once the disk has shown that name. */
    size_t count;
    size_t next;
    long position;
    struct dirent entry;
};

static struct listing *ours(DIR *folder)
{
    return folder && *(const int *)folder == OUR_SIGN ? (struct listing *)folder : NULL;
}

static int by_text(const void *left, const void *right)
{
    return strcmp((*(struct listed_name *const *)left)->text, (*(struct listed_name *const *)right)->text);
}

static int with_text(const void *text, const void *listed)
{
    return strcmp(text, (*(struct listed_name *const *)listed)->text);
}

static int sort_names(struct listing *listing, size_t length)
{
    if (length > 0 && !(listing->sorted = malloc(length / listed_name_size("") * sizeof(void *))))
        return -ENOMEM;
    for (size_t at = 0; at < length; at += listed_name_size(listing->sorted[listing->count++]->text))
        listing->sorted[listing->count] = (struct listed_name *)(listing->names + at);
    if (length > 0)
        qsort((void *)listing->sorted, listing->count, sizeof(void *), by_text);
    return 0;
}

static void forget_names(struct listing *listing)
{
    free(listing->names);
    free((void *)listing->sorted);
    listing->names = NULL;
    listing->sorted = NULL;
    listing->count = listing->next = 0;
    listing->position = 0;
}

/* A folder that has been removed is empty. */
static int fetch(struct listing *listing)
{
    const bool is_draft = is_stand_in(listing->fd);
    struct detour detour;
    size_t length = 0;

    forget_names(listing);
    const int way = detour_begin(
        &detour, listing->fd, ".",
        (struct name_request){{.verb = NAME_LIST}, .names = &listing->names, .names_length = &length});
    int error = way == TO_DISK && is_draft ? stand_in_replace(listing->fd, detour.route.path)
                : way < 0                  ? way
                                           : 0;
    listing->id = way == SERVED ? detour.reply.status.id : 0;
    detour_end(&detour, false);
    if (!listing->disk && (!is_draft || (!error && way == TO_DISK)) &&
        !(listing->disk = NEXT(fdopendir)(listing->fd)))
        return -errno;
    return error == -ENOENT ? 0 : error ?: sort_names(listing, length);
}

static DIR *list_descriptor(int fd)
{
    if (!path_is_deferred(fd, "."))
        return NEXT(fdopendir)(fd);
    struct listing *listing = calloc(1, sizeof *listing);
    if (!listing)
        return NULL;
    *listing = (struct listing){.sign = OUR_SIGN, .fd = fd};
    const int error = fetch(listing);
    if (error && !listing->disk) {
        forget_names(listing);
        free(listing);
        fail_with(error);
        return NULL;
    }
    listing->error = error;
    return (DIR *)listing;
}

static DIR *list_path(const char *path)
{
    if (!path_is_deferred(AT_FDCWD, path))
        return NEXT(opendir)(path);
    const int fd = open(path, O_RDONLY | O_DIRECTORY | O_NONBLOCK | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : list_descriptor(fd);
    const int saved = errno;
    if (!folder && fd >= 0)
        close(fd);
    errno = saved;
    return folder;
}

static int end_listing(DIR *folder)
{
    struct listing *listing = ours(folder);

    if (!listing)
        return NEXT(closedir)(folder);
    const int result = listing->disk ? NEXT(closedir)(listing->disk) : close(listing->fd);
    forget_names(listing);
    free(listing);
    return result;
}

static struct dirent *show(struct listing *listing, uint64_t inode, unsigned char type, const char *name)
{
    listing->entry.d_ino = inode;
    listing->entry.d_off = ++listing->position;
    listing->entry.d_reclen = sizeof listing->entry;
    listing->entry.d_type = type;
    snprintf(listing->entry.d_name, sizeof listing->entry.d_name, "%s", name);
    return &listing->entry;
}

static struct dirent *next_on_disk(struct listing *listing)
{
    const struct dirent *entry;

    do
        entry = NEXT(readdir)(listing->disk);
    while (entry && (strcmp(entry->d_name, FOLDER_MARK) == 0 || starts_with(entry->d_name, DELETED_PREFIX)));
    if (!entry)
        return NULL;
    struct listed_name **same = listing->count > 0 ? bsearch(entry->d_name, (void *)listing->sorted,
                                                             listing->count, sizeof(void *), with_text)
                                                   : NULL;
    if (same)
        (*same)->id = 0;
    return show(listing, entry->d_ino, entry->d_type, entry->d_name);
}

static struct dirent *next_entry(DIR *folder)
{
    struct listing *listing = ours(folder);
    const int saved = errno;

    if (!listing)
        return NEXT(readdir)(folder);
    errno = listing->error ? error_to_errno(listing->error) : 0;
    struct dirent *entry =
        listing->disk && !listing->error && listing->next == 0 ? next_on_disk(listing) : NULL;
    if (!entry && errno != 0)
        return NULL;
    errno = saved;
    if (!listing->disk && listing->id && listing->position < DOTS)
        return show(listing, draft_inode(listing->id), DT_DIR, listing->position == 0 ? "." : "..");
    while (!entry && listing->next < listing->count) {
        const struct listed_name *listed = listing->sorted[listing->next++];

        entry = listed->id ? show(listing, draft_inode(listed->id), listed->type, listed->text) : NULL;
    }
    return entry;
}

EXPORTED DIR *opendir(const char *path)
{
    return list_path(path);
}

EXPORTED DIR *fdopendir(int fd)
{
    return list_descriptor(fd);
}

EXPORTED int closedir(DIR *folder)
{
    return end_listing(folder);
}

EXPORTED int dirfd(DIR *folder)
{
    return ours(folder) ? ours(folder)->fd : NEXT(dirfd)(folder);
}

EXPORTED void rewinddir(DIR *folder)
{
    struct listing *listing = ours(folder);

    if (!listing || listing->disk)
        NEXT(rewinddir)(listing ? listing->disk : folder);
    if (listing)
        listing->error = fetch(listing);
}

EXPORTED long telldir(DIR *folder)
{
    return ours(folder) ? ours(folder)->position : NEXT(telldir)(folder);
}

EXPORTED void seekdir(DIR *folder, long position)
{
    if (!ours(folder)) {
        NEXT(seekdir)(folder, position);
        return;
    }
    if (position < ours(folder)->position)
        rewinddir(folder);
    while (ours(folder)->position < position && next_entry(folder))
        continue;
}

static int copy_next(DIR *folder, void *into, void **result)
{
    const int saved = errno;

    errno = 0;
    const struct dirent *entry = next_entry(folder);
    const int error = entry ? 0 : errno;
    *result = entry ? memcpy(into, entry, offsetof(struct dirent, d_name) + strlen(entry->d_name) + 1) : NULL;
    errno = saved;
    return error;
}

typedef int chooser(const struct dirent *entry);
typedef int comparer(const void *left, const void *right);

static int collect(DIR *folder, chooser *choose, struct dirent ***entries, int *count)
{
    for (const struct dirent *entry; (errno = 0, entry = next_entry(folder));) {
        if (choose && !choose(entry))
            continue;
        struct dirent **more =
            *count & (*count - 1)
                ? *entries
                : __real_realloc((void *)*entries, (2 * (size_t)*count + 1) * sizeof(void *));
        *entries = more ? more : *entries;
        struct dirent *copy = more ? __real_malloc(sizeof *copy) : NULL;
        if (!copy)
            return -ENOMEM;
        more[(*count)++] = memcpy(copy, entry, offsetof(struct dirent, d_name) + strlen(entry->d_name) + 1);
    }
    return -errno;
}

static int scan(int at, const char *path, struct dirent ***result, chooser *choose, comparer *compare)
{
    const int saved = errno;
    const int fd = openat(at, path, O_RDONLY | O_DIRECTORY | O_NONBLOCK | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : list_descriptor(fd);
    struct dirent **entries = NULL;
    int count = 0;
    const int error = folder ? collect(folder, choose, &entries, &count) : -errno;

    if (folder)
        end_listing(folder);
    else if (fd >= 0)
        close(fd);
    if (error) {
        while (count > 0)
            __real_free(entries[--count]);
        __real_free((void *)entries);
        return fail_with(error);
    }
    if (compare && count > 0)
        qsort((void *)entries, (size_t)count, sizeof(void *), compare);
    *result = entries;
    errno = saved;
    return count;
}

static void *open_for_glob(const char *path)
{
    return list_path(path);
}

static void close_for_glob(void *folder)
{
    end_listing(folder);
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define DEFINE_LISTING_CALLS(bits)                                                                           \
    EXPORTED struct dirent##bits *readdir##bits(DIR *folder)                                                 \
    {                                                                                                        \
        return (struct dirent##bits *)next_entry(folder);                                                    \
    }                                                                                                        \
    EXPORTED int readdir##bits##_r(DIR *folder, struct dirent##bits *into, struct dirent##bits **result)     \
    {                                                                                                        \
        return ours(folder) ? copy_next(folder, into, (void **)result)                                       \
                            : NEXT(readdir##bits##_r)(folder, into, result);                                 \
    }                                                                                                        \
    EXPORTED int scandirat##bits(int at, const char *path, struct dirent##bits ***result,                    \
                                 int (*choose)(const struct dirent##bits *),                                 \
                                 int (*compare)(const struct dirent##bits **, const struct dirent##bits **)) \
    {                                                                                                        \
        return path_is_deferred(at, path)                                                                    \
                   ? scan(at, path, (struct dirent ***)result, (chooser *)choose, (comparer *)compare)       \
                   : NEXT(scandirat##bits)(at, path, result, choose, compare);                               \
    }                                                                                                        \
    EXPORTED int scandir##bits(const char *path, struct dirent##bits ***result,                              \
                               int (*choose)(const struct dirent##bits *),                                   \
                               int (*compare)(const struct dirent##bits **, const struct dirent##bits **))   \
    {                                                                                                        \
        return scandirat##bits(AT_FDCWD, path, result, choose, compare);                                     \
    }                                                                                                        \
    static struct dirent##bits *read_for_glob##bits(void *folder)                                            \
    {                                                                                                        \
        return (struct dirent##bits *)next_entry(folder);                                                    \
    }                                                                                                        \
    EXPORTED int glob##bits(const char *pattern, int flags, int (*on_error)(const char *, int),              \
                            glob##bits##_t *found)                                                           \
    {                                                                                                        \
        if (!capture || !found || flags & GLOB_ALTDIRFUNC)                                                   \
            return NEXT(glob##bits)(pattern, flags, on_error, found);                                        \
        found->gl_opendir = open_for_glob;                                                                   \
        found->gl_readdir = read_for_glob##bits;                                                             \
        found->gl_closedir = close_for_glob;                                                                 \
        found->gl_stat = stat##bits;                                                                         \
        found->gl_lstat = lstat##bits;                                                                       \
        const int result = NEXT(glob##bits)(pattern, flags | GLOB_ALTDIRFUNC, on_error, found);              \
        found->gl_flags &= ~GLOB_ALTDIRFUNC;                                                                 \
        return result;                                                                                       \
    }

DEFINE_LISTING_CALLS()
DEFINE_LISTING_CALLS(64)
