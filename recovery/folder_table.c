#include "recovery/folder_table.h"

#include "common/paths.h"
#include "common/stamp.h"
#include "flush/drafts.h"

#include <stdio.h>
#include <sys/stat.h>

#define MOST_DEPTH (PATH_MAX / 2)

struct noted_folder {
    struct catalog_entry entry; /* See CATALOG_FOLDER. */
    char *name;
    bool is_gone;
    UT_hash_handle hh;
};

static struct noted_folder *find(const struct folder_table *table, uint64_t id)
{
    struct noted_folder *folder;

    HASH_FIND(hh, table->folders, &id, sizeof id, folder);
    return folder;
}

static int note(void *arg, const struct catalog_entry *entry, const char *name)
{
    struct folder_table *table = arg;
    struct noted_folder *folder = find(table, entry->file);

    if (entry->kind == CATALOG_FOLDER_GONE && folder)
        folder->is_gone = true;
    if (entry->kind != CATALOG_FOLDER || (folder && folder->entry.stamp >= entry->stamp))
        return 0;
    if (entry->size != 0 && !name_is_sound(name))
        return -ERR_DAMAGED;
    if (!folder) {
        folder = NEW(struct noted_folder);
        folder->entry.file = entry->file;
        HASH_ADD(hh, table->folders, entry.file, sizeof entry->file, folder);
    }
    folder->entry = *entry;
    must_set_text(&folder->name, name);
    return 0;
}

int folder_table_parse(struct folder_table *table, const void *journal, size_t length)
{
    return catalog_parse(journal, length, note, table);
}

void folder_table_add_move(struct folder_table *table, const struct catalog_entry *move)
{
    if (find(table, move->file))
        note(table, move, (const char *)(move + 1));
}

/* Fills `chain` from the folder up, without the root. Returns its length, or -1 if it does not get there. */
static int find_chain(const struct folder_table *table, uint64_t id, struct noted_folder *chain[MOST_DEPTH])
{
    int depth = 0;

    for (struct noted_folder *folder; (folder = find(table, id)) && !folder->is_gone && depth < MOST_DEPTH;
         id = folder->entry.size) {
        if (folder->entry.size == 0)
            return depth;
        chain[depth++] = folder;
    }
    return -1;
}

static int make_one(struct folder_table *table, struct noted_folder *folder, char path[PATH_MAX])
{
    struct folder_job job = {.run = table->run,
                             .id = folder->entry.file,
                             .permissions = (uint32_t)folder->entry.mtime_ns & ALLPERMS,
                             .group = (uint32_t)folder->entry.key.system};

    memcpy(job.path, path, strlen(path) + 1);
    const int error = draft_folder_make(&job);
    if (error)
        return explain(error, "cannot make the folder %s: %s", path, error_text(error));
    if (job.is_beside)
        must_set_text(&table->diverted, job.path);
    memcpy(path, job.path, strlen(job.path) + 1);
    must_set_text(&folder->name, strrchr(path, '/') + 1);
    folder->entry.key.birth = true;
    table->made++;
    return 0;
}

int folder_table_make(struct folder_table *table, uint64_t id, char path[PATH_MAX])
{
    struct noted_folder *chain[MOST_DEPTH];
    int depth = find_chain(table, id, chain);
    int error = depth < 0 ? -ERR_DAMAGED : 0;

    snprintf(path, PATH_MAX, "%s", table->root);
    while (!error && depth-- > 0) {
        const size_t length = strlen(path);

        if ((size_t)snprintf(path + length, PATH_MAX - length, "/%s", chain[depth]->name) >=
            PATH_MAX - length)
            error = -ENAMETOOLONG;
        else if (!chain[depth]->entry.key.birth)
            error = make_one(table, chain[depth], path);
    }
    return error;
}

int folder_table_make_own(struct folder_table *table, int rank)
{
    char path[PATH_MAX];

    for (const struct noted_folder *folder = table->folders; folder; folder = folder->hh.next) {
        const struct catalog_entry *entry = &folder->entry;
        const bool is_due = entry->file >> ID_NUMBER_BITS == (uint64_t)rank &&
                            entry->key.inode != FLUSH_OFF && !entry->key.birth;
        const int error = is_due ? folder_table_make(table, entry->file, path) : 0;

        if (error && error != -ERR_DAMAGED) /* That one lay in a folder that is gone. */
            return error;
    }
    return 0;
}

void folder_table_free(struct folder_table *table)
{
    struct noted_folder *folder = table->folders;

    HASH_CLEAR(hh, table->folders);
    for (struct noted_folder *next; folder; folder = next) {
        next = folder->hh.next;
        free(folder->name);
        free(folder);
    }
    free(table->diverted);
}
