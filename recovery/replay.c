#include "recovery/replay.h"

#include "flush/writer.h"
#include "recovery/locate.h"

struct replaying {
    const struct planned_file *file;
    struct part *part;
    struct flush_block *block;
    struct replay result;
    int last_result; /* Of the work that was begun. */
};

static bool is_own(const struct replaying *replaying, const struct extent *piece)
{
    return piece->stamp != 0 && plan_holder(piece) == replaying->part->rank;
}

/* Damage is final, so the rest of the file is still worth writing. Any other error is worth another try. */
static int read_piece(struct replaying *replaying, const struct extent *piece, char *into)
{
    struct replay *result = &replaying->result;
    int error = part_read(replaying->part, result->file, piece, into);

    if (error == -ERR_DAMAGED)
        result->damage = (struct range){range_is_empty(result->damage) ? piece->offset : result->damage.start,
                                        extent_end(piece)};
    return error;
}

static int gather_piece(void *arg, const struct extent *piece)
{
    struct replaying *replaying = arg;

    if (!is_own(replaying, piece))
        return 0;
    int error = read_piece(replaying, piece, flush_block_at(replaying->block, extent_range(piece)));
    if (!error)
        flush_block_add_run(replaying->block, extent_range(piece));
    return error == -ERR_DAMAGED ? 0 : error;
}

static int gather(void *arg, struct range range, struct flush_block *block)
{
    struct replaying *replaying = arg;

    replaying->block = block;
    return extent_map_walk(replaying->file->newest, range, gather_piece, replaying);
}

struct next_own {
    const struct replaying *replaying;
    uint64_t offset;
};

static int find_own(void *arg, const struct extent *piece)
{
    struct next_own *next = arg;

    if (is_own(next->replaying, piece))
        next->offset = piece->offset;
    return is_own(next->replaying, piece);
}

static uint64_t next_dirty(void *arg, uint64_t offset)
{
    struct next_own next = {arg, OFFSET_LIMIT};

    extent_map_walk(next.replaying->file->newest, (struct range){offset, OFFSET_LIMIT}, find_own, &next);
    return next.offset;
}

/* There are no other threads, so work is done at once. The first failure is kept until it is asked for. */
static void *begin(void *arg, int (*work)(void *job), void *job, uint64_t bytes)
{
    struct replaying *replaying = arg;
    const int result = work(job);

    (void)bytes;
    replaying->last_result = replaying->last_result ? replaying->last_result : result;
    return NULL;
}

static int end(void *arg, void *begun)
{
    (void)begun;
    return ((const struct replaying *)arg)->last_result;
}

int replay_find_target(const struct planned_file *file, const struct part *part)
{
    const struct decision_facts *facts = &file->decision.facts;
    const struct sought sought = {part->run, facts->file, facts->inode, facts->birth};
    const struct noted_file *noted = part_noted(part, facts->file);
    struct located located = {.presence = FILE_IS_MISSING, .fd = -1};
    char path[PATH_MAX];

    decision_target_path(&file->decision, path);
    int error = locate_at(&sought, path, &located);
    /* This node may have the same file under another path. */
    if (located.fd < 0 && noted && facts->fate == FATE_IN_PLACE)
        locate_at(&sought, noted->path, &located);
    if (located.fd < 0 && facts->fate == FATE_IN_PLACE)
        locate_near(&sought, path, &(struct search_memory){0}, &located);
    if (located.fd < 0)
        return error ? error : -ENOENT;
    if (facts->fate != FATE_IN_PLACE || located.presence == FILE_IS_THERE)
        return located.fd;
    close(located.fd);
    return -ERR_CHANGED;
}

static int read_last_byte(struct replaying *replaying)
{
    const struct planned_file *file = replaying->file;
    struct extent piece;
    unsigned char byte;

    must(extent_map_first(file->newest, (struct range){file->size - 1, file->size}, &piece));
    if (!is_own(replaying, &piece))
        return 0;
    int error = read_piece(replaying, &piece, (char *)&byte);
    if (!error)
        replaying->result.last_byte = byte;
    return error == -ERR_DAMAGED ? 0 : error;
}

struct replay replay_file(const struct planned_file *file, struct part *part)
{
    struct replaying replaying = {
        .file = file,
        .part = part,
        .result = {.file = file->noted.id, .target = file->decision.facts.target, .last_byte = -1}};
    const struct writer_host host = {&replaying, gather, next_dirty, begin, end, NULL};
    const int target = replay_find_target(file, part);
    int error = target < 0
                    ? target
                    : writer_write_body(&host, &(struct writer_task){.range = {0, file->size - 1}}, target);

    if (target >= 0)
        close(target);
    error = error ? error : read_last_byte(&replaying);
    replaying.result.failure = -error_to_errno(error);
    return replaying.result;
}

static int gather_last_byte(void *arg, struct range range, struct flush_block *block)
{
    *flush_block_at(block, range) = (char)((const struct replaying *)arg)->result.last_byte;
    flush_block_add_run(block, range);
    return 0;
}

int replay_last_byte(const struct planned_file *file, int last_byte, int target)
{
    struct replaying replaying = {.result.last_byte = last_byte};
    const struct writer_host host = {&replaying, gather_last_byte, NULL, begin, end, NULL};

    return writer_write_end(&host, &(struct writer_task){.range = {file->size - 1, file->size}}, target);
}
