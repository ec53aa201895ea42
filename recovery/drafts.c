#include "recovery/drafts.h"

#include "common/direct_calls.h"
#include "common/paths.h"
#include "flush/drafts.h"
#include "recovery/folder_table.h"
#include "store/names.h"

#include <sys/mman.h>

#define BATCH 64

struct restoration {
    const struct part *part;
    char *log;
    FILE *out;
    uint64_t flaws;
    struct folder_table table;
    uint64_t files;

    size_t count;
    struct draft_head *heads[BATCH];
    struct draft_job jobs[BATCH];
    char paths[BATCH][PATH_MAX];
};

static bool is_sound(const char *log, uint64_t length, const struct draft_head *head)
{
    const uint64_t text = head->name + sizeof(struct draft_name);

    return head->name % 8 == 0 && head->name < length && text < length &&
           memchr(log + text, 0, min_u64(length - text, NAME_MAX + 1)) && name_is_sound(log + text) &&
           head->size <= DRAFT_BYTES && head->tree < MOST_DEFERRED &&
           (head->size == 0 || (head->bytes < length && head->size <= length - head->bytes));
}

static int find_in_slab(char *log, uint64_t chunks, uint64_t chunk, struct found_draft **drafts,
                        size_t *count)
{
    const struct slab_header *slab = (const void *)(log + chunk * CHUNK_BYTES + SLAB_HEADER_AT);
    int error = 0;

    for (uint64_t page = 0; page < SLAB_PAGES; page++) {
        for (uint64_t at = 0; slab->has_heads[page] && at + HEAD_SLOT_BYTES <= page_length(page);
             at += HEAD_SLOT_BYTES) {
            struct draft_head *head = (void *)(log + chunk * CHUNK_BYTES + page * SLAB_PAGE_BYTES + at);

            if (head->id == 0 || head->name == NO_SLOT || head->flush == FLUSH_OFF)
                continue;
            if (is_sound(log, chunks * CHUNK_BYTES, head))
                APPEND(*drafts, *count, (struct found_draft){head, (const void *)(log + head->name)});
            else
                error = -ERR_DAMAGED;
        }
    }
    return error;
}

int drafts_find(char *log, uint64_t chunks, uint64_t run, struct found_draft **drafts, size_t *count)
{
    int error = 0;

    for (uint64_t chunk = 0; chunk < chunks; chunk++) {
        const struct chunk_header *header = (const void *)(log + chunk * CHUNK_BYTES + CHUNK_HEADER_AT);
        const struct slab_header *slab = (const void *)(log + chunk * CHUNK_BYTES + SLAB_HEADER_AT);

        if (memcmp(slab->magic, SLAB_MAGIC, sizeof slab->magic) != 0 || slab->generation == 0)
            continue;
        if (slab->format > SLAB_FORMAT)
            return -ERR_LATER_FORMAT;
        if (chunk_header_check(header, run) != 0)
            error = -ERR_DAMAGED;
        else if (slab->generation == header->generation)
            error = find_in_slab(log, chunks, chunk, drafts, count) ?: error;
    }
    return error;
}

static int compare_names(const struct found_draft *a, const struct found_draft *b)
{
    const uint64_t left = a->name->folder;
    const uint64_t right = b->name->folder;

    return left != right ? (left > right) - (left < right) : strcmp(a->name->text, b->name->text);
}

/* Of two with one name, the one that has been replaced comes first. */
static int in_order(const void *left, const void *right)
{
    const struct found_draft *a = left;
    const struct found_draft *b = right;

    return compare_names(a, b) ?: (a->name->number > b->name->number) - (a->name->number < b->name->number);
}

static int write_batch(struct restoration *restoration)
{
    struct mark owner = {.run = restoration->part->run};
    int error = 0;

    snprintf(owner.instance, sizeof owner.instance, "%s", restoration->part->instance);
    drafts_write(restoration->jobs, restoration->count, &owner);
    for (size_t i = 0; i < restoration->count; i++) {
        const struct draft_job *job = &restoration->jobs[i];

        if (job->error) {
            restoration->heads[i]->is_begun = job->head.is_begun;
            error = explain(job->error, "cannot finish %s: %s", job->path, error_text(job->error));
            continue;
        }
        if (job->is_beside)
            fprintf(restoration->out, "Something else has taken the name of a file. Ours is %s.\n",
                    job->path);
        else if (job->head.is_unclosed)
            fprintf(restoration->out, "finished %s, which was never closed\n", job->path);
        restoration->flaws |= job->is_beside ? RESTORED_BESIDE : 0;
        restoration->heads[i]->id = 0;
        restoration->files++;
    }
    restoration->count = 0;
    return error;
}

static int add_to_batch(struct restoration *restoration, const struct found_draft *draft)
{
    char *path = restoration->paths[restoration->count];
    struct draft_head *head = draft->head;
    const int error = folder_table_make(&restoration->table, draft->name->folder, path);
    const size_t length = strlen(path);

    restoration->flaws |= error == -ERR_DAMAGED ? RESTORED_DAMAGED : 0;
    if (error)
        return error == -ERR_DAMAGED ? 0 : error;
    if ((size_t)snprintf(path + length, PATH_MAX - length, "/%s", draft->name->text) >= PATH_MAX - length)
        return explain(-ENAMETOOLONG, "cannot finish %s: its path is too long", path);
    restoration->jobs[restoration->count] = (struct draft_job){
        .path = path, .head = *head, .bytes = restoration->log + (head->size > 0 ? head->bytes : 0)};
    restoration->heads[restoration->count++] = head;
    COMMIT(head->is_begun, true);
    return restoration->count == BATCH ? write_batch(restoration) : 0;
}

static int read_journal(struct restoration *restoration, unsigned tree)
{
    const struct part *part = restoration->part;
    char own[PATH_MAX];
    char path[PATH_MAX + sizeof FOLDER_JOURNAL];
    char *bytes = NULL;
    size_t length = 0;

    names_path(own, part->folder, part->run, part->rank, tree);
    snprintf(path, sizeof path, "%s/" FOLDER_JOURNAL, own);
    const int fd = direct_open(AT_FDCWD, path, O_RDONLY, 0);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    const int error =
        read_whole_file(fd, &bytes, &length) ?: folder_table_parse(&restoration->table, bytes, length);
    close(fd);
    free(bytes);
    restoration->flaws |= error == -ERR_DAMAGED ? RESTORED_DAMAGED : 0;
    return error == -ERR_DAMAGED ? 0 : error;
}

/* One that fails does not hold up the others. */
static int write_drafts(struct restoration *restoration, unsigned tree, const struct found_draft *drafts,
                        size_t count)
{
    struct held_error held;

    error_hold(&held, folder_table_make_own(&restoration->table, restoration->part->rank));
    for (size_t i = 0; i <= count; i++) {
        if (i < count && drafts[i].head->tree != tree)
            continue;
        if (i + 1 < count && compare_names(&drafts[i], &drafts[i + 1]) == 0) {
            drafts[i].head->id = 0;
            continue;
        }
        const int error = i < count ? add_to_batch(restoration, &drafts[i]) : write_batch(restoration);
        if (error)
            error_hold(&held, error);
    }
    return error_restore(&held);
}

static int restore_tree(struct restoration *restoration, unsigned tree, const struct part *parts,
                        size_t part_count, const struct found_draft *drafts, size_t count)
{
    struct folder_table *table = &restoration->table;

    *table = (struct folder_table){.root = restoration->part->deferred[tree], .run = restoration->part->run};
    restoration->files = 0;
    int error = read_journal(restoration, tree);
    for (const struct part *part = parts; part < parts + part_count; part++) {
        if (part->last_moves[tree])
            folder_table_add_move(table, part->last_moves[tree]);
    }
    error = error ? error : write_drafts(restoration, tree, drafts, count);
    if (table->diverted)
        fprintf(restoration->out, "Something else has taken the name of a folder. Ours is %s.\n",
                table->diverted);
    restoration->flaws |= table->diverted ? RESTORED_BESIDE : 0;
    if (restoration->files + table->made > 0)
        fprintf(restoration->out, "finished %" PRIu64 " deferred file%s and %" PRIu64 " folder%s in %s\n",
                restoration->files, restoration->files == 1 ? "" : "s", table->made,
                table->made == 1 ? "" : "s", table->root);
    folder_table_free(table);
    return error;
}

/* Only the chunks that have been prepared, so that looking at the others costs no memory. */
static int map_log(const struct part *part, char **log, uint64_t *chunks)
{
    const char *path = part->logs[TIER_DRAM].path;
    const int fd = path ? direct_open(AT_FDCWD, path, O_RDWR, 0) : -ENOENT;
    struct stat status;
    int error = fd < 0 ? fd : direct_fstat(fd, &status);

    *chunks = error ? 0 : (uint64_t)status.st_size / CHUNK_BYTES;
    while (*chunks > 0 && lseek(fd, (off_t)((*chunks - 1) * CHUNK_BYTES), SEEK_DATA) < 0 && errno == ENXIO)
        --*chunks;
    if (*chunks > 0 &&
        (*log = mmap(NULL, *chunks * CHUNK_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED)
        error = -errno;
    if (fd >= 0)
        close(fd);
    if (error)
        *chunks = 0;
    return error == -ENOENT || (!error && (uint64_t)status.st_size < part->logs[TIER_DRAM].least_length)
               ? -ERR_DAMAGED
               : error;
}

int drafts_restore(const struct part *part, const struct part *parts, size_t count, FILE *out,
                   uint64_t *flaws)
{
    struct restoration *restoration = NEW(struct restoration);
    struct found_draft *drafts = NULL;
    size_t draft_count = 0;
    uint64_t chunks;
    const int mapped = map_log(part, &restoration->log, &chunks);
    int error = drafts_find(restoration->log, chunks, part->run, &drafts, &draft_count) ?: mapped;

    restoration->part = part;
    restoration->out = out;
    restoration->flaws = error == -ERR_DAMAGED ? RESTORED_DAMAGED : 0;
    error = error == -ERR_DAMAGED ? 0 : error;
    if (draft_count > 0)
        qsort(drafts, draft_count, sizeof *drafts, in_order);
    for (unsigned tree = 0; !error && tree < MOST_DEFERRED && part->deferred[tree]; tree++)
        error = restore_tree(restoration, tree, parts, count, drafts, draft_count);
    *flaws |= restoration->flaws;
    if (chunks > 0)
        munmap(restoration->log, chunks * CHUNK_BYTES);
    free(drafts);
    free(restoration);
    return error;
}
