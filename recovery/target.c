#include "recovery/target.h"

#include "common/direct_calls.h"
#include "common/folders.h"
#include "common/mark.h"
#include "common/stamp.h"
#include "common/value.h"
#include "common/whole_io.h"
#include "flush/block.h"
#include "recovery/names.h"

#include <dirent.h>

#define RANGES_NAMED 16

static bool try_path(struct target *target, const char *path, const struct noted_file *file, uint64_t run)
{
    struct file_key key;
    struct mark mark;
    int fd = direct_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW, 0);

    if (fd < 0)
        return false;
    /* The file system's number may differ after a restart of the node. */
    if (file_describe(fd, &key, &target->disk) != 0 || key.inode != file->key.inode ||
        key.birth != file->key.birth) {
        close(fd);
        return false;
    }
    int error = mark_read(fd, &mark);
    target->fd = fd;
    target->error = error == -ENODATA || error == -EPROTO ? 0 : error;
    target->fate = !error && mark.run == run && mark.file == file->id ? FATE_MARKED : FATE_NONE;
    snprintf(target->path, sizeof target->path, "%s", path);
    return true;
}

/* The servers may have died between a rename and hearing of it: of the file, or of its folder. */
static bool try_renamed(struct target *target, const struct noted_file *file, uint64_t run, int levels)
{
    const char *rest = file->path + strlen(file->path);
    const char *name = rest;
    char path[PATH_MAX];
    bool found = false;

    for (int i = 0; i < levels && name; i++) {
        rest = name;
        name = memrchr(file->path, '/', (size_t)(rest - file->path));
    }
    if (!name)
        return false;
    int length = (int)(name - file->path) + 1;
    snprintf(path, sizeof path, "%.*s", length, file->path);
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && !found && (entry = readdir(folder));) {
        snprintf(path, sizeof path, "%.*s%s%s", length, file->path, entry->d_name, rest);
        found = (*rest || entry->d_ino == file->key.inode) && try_path(target, path, file, run);
    }
    if (folder)
        closedir(folder);
    return found;
}

static void name_saved(struct target *target, const struct noted_file *file, uint64_t run,
                       const char *state_dir)
{
    char near[PATH_MAX];

    snprintf(near, sizeof near, "%s", target->path);
    strrchr(near, '/')[1] = '\0';
    if (access(near, W_OK) == 0)
        snprintf(near, sizeof near, "%s", target->path);
    else
        snprintf(near, sizeof near, "%s/recovered%s", state_dir, strrchr(target->path, '/'));
    beside_path(target->saved, near, run, file->id);
    snprintf(target->saved + strlen(target->saved), sizeof RECOVERED_SUFFIX, RECOVERED_SUFFIX);
}

int target_find(struct target *target, const struct noted_file *file, uint64_t run, const char *state_dir)
{
    const struct catalog_entry *left = &file->disk;

    *target = (struct target){.fate = file->dropped || file->mode == FLUSH_OFF ? FATE_NONE : FATE_MISSING,
                              .fd = -1};
    snprintf(target->path, sizeof target->path, "%s", file->path);
    if (!try_path(target, file->path, file, run) && !try_renamed(target, file, run, 1))
        try_renamed(target, file, run, 2);
    if (target->fate == FATE_MARKED && left->kind && !left->value &&
        (target->disk.size > 0 || left->size > 0) &&
        (target->disk.size != left->size || target->disk.mtime_ns != left->mtime_ns))
        target->fate = FATE_CHANGED;
    name_saved(target, file, run, state_dir);
    if (target->fate == FATE_MISSING && access(target->saved, F_OK) == 0)
        target->fate = FATE_NONE;
    return target->error;
}

void target_close(struct target *target)
{
    if (target->fd >= 0)
        close(target->fd);
}

static bool is_unwanted(const struct target *target, const struct planned_file *file)
{
    return target->fate == FATE_MARKED && file->noted.mode == FLUSH_OFF && target->disk.size == 0;
}

static bool is_to_write(const struct target *target, const struct planned_file *file)
{
    if (target->fate == FATE_MARKED)
        return !is_unwanted(target, file);
    return target->fate != FATE_NONE && file->size > 0 && access(target->saved, F_OK) != 0;
}

static void partial_path(const struct target *target, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s" PARTIAL_SUFFIX, target->saved);
}

static int open_for_writing(const struct target *target, struct flush_target *opened)
{
    char partial[PATH_MAX];

    if (target->fate == FATE_MARKED)
        return flush_target_open(opened, target->fd);
    partial_path(target, partial);
    make_parents_of(partial);
    *opened =
        (struct flush_target){direct_open(AT_FDCWD, partial, O_WRONLY | O_CREAT | O_NOFOLLOW, 0600), -1};
    return opened->fd < 0 ? opened->fd : 0;
}

struct replay {
    const struct planned_file *file;
    struct part *part;
    struct flush_target target;
    struct flush_block block;
    struct replayed result;
};

static int write_block(struct replay *replay)
{
    flush_block_tidy(&replay->block);
    int error = flush_block_write(&replay->target, &replay->block);
    replay->block.run_count = 0;
    return error;
}

static int read_part(struct replay *replay, const struct extent *piece, char *into)
{
    struct replayed *result = &replay->result;
    int error = part_read(replay->part, result->file, extent_range(piece), piece->address, into);

    if (error == -EBADMSG)
        result->damage =
            (struct range){result->status ? result->damage.start : piece->offset, extent_end(piece)};
    result->status = error == -EBADMSG ? error : result->status;
    return error;
}

static int replay_piece(void *arg, const struct extent *whole)
{
    struct replay *replay = arg;
    struct flush_block *block = &replay->block;
    int error = 0;

    if (whole->stamp == 0 || stamp_server(whole->stamp) != replay->part->rank)
        return 0;
    for (uint64_t at = whole->offset; !error && at < extent_end(whole); at = block->range.end) {
        if (at >= block->range.end) {
            error = write_block(replay);
            block->range.start = round_down(at, FLUSH_BLOCK_BYTES);
            block->range.end = block->range.start + FLUSH_BLOCK_BYTES;
        }
        struct extent piece = extent_cut(whole, block->range);
        char *into = block->bytes + (piece.offset - block->range.start);
        int unread = error ? error : read_part(replay, &piece, into);
        if (!unread && extent_end(&piece) == replay->file->size)
            replay->result.last_byte = (unsigned char)into[--piece.length];
        if (!unread)
            APPEND(block->runs, block->run_count, extent_range(&piece));
        error = unread == -EBADMSG ? 0 : unread;
    }
    return error;
}

struct replayed target_replay(const struct target *target, const struct planned_file *file, struct part *part)
{
    struct replay replay = {.file = file, .part = part, .result = {.file = file->noted.id, .last_byte = -1}};

    if (!is_to_write(target, file) || extent_map_count(file->newest) == 0)
        return replay.result;
    int error = open_for_writing(target, &replay.target);
    replay.block.bytes = must_have(flush_block_allocate(FLUSH_BLOCK_BYTES));
    if (!error)
        error = extent_map_walk(file->newest, WHOLE_FILE, replay_piece, &replay);
    if (!error)
        error = write_block(&replay);
    if (!error)
        error = flush_sync(replay.target.fd);
    flush_target_close(&replay.target);
    free(replay.block.bytes);
    free(replay.block.runs);
    replay.result.status = error ? error : replay.result.status;
    return replay.result;
}

static int write_end(const struct target *target, const struct planned_file *file, int last_byte)
{
    struct flush_target opened;
    char partial[PATH_MAX];
    int error = open_for_writing(target, &opened);

    if (!error && last_byte >= 0)
        error = write_fully(opened.fd, &(char){(char)last_byte}, 1, file->size - 1);
    if (!error)
        error = flush_seal(opened.fd, file->size);
    flush_target_close(&opened);
    partial_path(target, partial);
    return error || target->fate == FATE_MARKED
               ? error
               : direct_rename(AT_FDCWD, partial, AT_FDCWD, target->saved, 0);
}

struct gaps {
    FILE *out;
    unsigned count;
};

static int name_gap(void *arg, const struct extent *piece)
{
    struct gaps *gaps = arg;

    if (piece->stamp == 0 && gaps->count++ < RANGES_NAMED)
        fprintf(gaps->out, " %ju-%ju,", (uintmax_t)piece->offset, (uintmax_t)extent_end(piece));
    return 0;
}

/* What a lost node wrote is not known, only what the others did not. */
static void tell_of_loss(const struct target *target, const struct planned_file *file, const char *host,
                         FILE *out)
{
    struct gaps gaps = {out, 0};

    fprintf(out, "NOT WHOLE %s: what %s held of it is lost or damaged. It may lack bytes", target->path,
            host);
    extent_map_walk(file->newest, (struct range){0, file->size}, name_gap, &gaps);
    if (gaps.count > RANGES_NAMED)
        fprintf(out, " %u more ranges,", gaps.count - RANGES_NAMED);
    fprintf(out, " all from %ju on, and what that node overwrote.\n", (uintmax_t)file->size);
}

int target_finish(const struct target *target, const struct planned_file *file, const struct part *parts,
                  size_t count, const char *flawed_host, FILE *out)
{
    bool whole = file->flawed_part < 0;
    int last_byte = -1;

    if (target->fate == FATE_NONE)
        return 0;
    if (is_unwanted(target, file)) {
        mark_remove(target->fd, target->path);
        return direct_unlink(AT_FDCWD, target->path, 0);
    }
    for (const struct part *part = parts; part < parts + count; part++) {
        const struct replayed *replayed = part_replayed(part, file->noted.id);
        if (replayed && replayed->status == -EBADMSG) {
            fprintf(out, "NOT WHOLE %s: bytes between %ju and %ju are damaged in the cache.\n", target->path,
                    (uintmax_t)replayed->damage.start, (uintmax_t)replayed->damage.end);
            whole = false;
        } else if (replayed && replayed->status) {
            return replayed->status;
        }
        last_byte = replayed && replayed->last_byte >= 0 ? replayed->last_byte : last_byte;
    }
    /* One that is not whole stays short. */
    bool ends = is_to_write(target, file) && (whole || target->fate != FATE_MARKED);
    int error = ends ? write_end(target, file, last_byte) : 0;
    if (!error && target->fd >= 0 && (whole || target->fate == FATE_CHANGED))
        error = mark_remove(target->fd, target->path);
    if (error)
        return error;
    if (file->flawed_part >= 0)
        tell_of_loss(target, file, flawed_host, out);
    if (target->fate != FATE_MARKED && file->size > 0)
        fprintf(out, "%s %s. What the cache held of it is in %s.\n", target->path,
                target->fate == FATE_CHANGED ? "was changed by something else, and is left as it is"
                                             : "is no longer there",
                target->saved);
    else if (whole && target->fate == FATE_MARKED)
        fprintf(out, "finished %s (%s)%s\n", target->path,
                size_text(max_u64(file->size, target->disk.size)).text,
                file->noted.closed ? "" : ", which was never closed");
    return !whole || (target->fate == FATE_CHANGED && file->size > 0);
}
