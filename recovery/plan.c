#include "recovery/plan.h"

#include "common/stamp.h"

struct planned_file *plan_find(struct planned_file *files, uint64_t id)
{
    struct planned_file *file;

    HASH_FIND(hh, files, &id, sizeof id, file);
    return file;
}

static struct planned_file *add(struct planned_file *files, const struct noted_file *noted)
{
    struct planned_file *file = NEW(struct planned_file);

    file->noted =
        (struct noted_file){.id = noted->id, .key = noted->key, .path = noted->path, .mode = noted->mode};
    file->flawed_part = file->primary = -1;
    file->newest = must_have(extent_map_create(NULL, NULL, NULL));
    HASH_ADD(hh, files, noted.id, sizeof noted->id, file);
    return files;
}

static bool is_sound(const struct part *parts, size_t count, uint64_t rank)
{
    return rank < count && !parts[rank].flaws;
}

/* Notes it if some of what that server wrote to the file may be in no log that is left. */
static void check_member(struct planned_file *file, const struct part *parts, size_t count, int rank)
{
    const struct noted_file *noted = part_noted(&parts[rank], file->noted.id);
    const bool has_copy =
        noted && !(parts[rank].flaws & PART_DAMAGED) && is_sound(parts, count, noted->partner);
    int flawed = parts[rank].flaws ? rank : -1;

    for (size_t i = 0; flawed < 0 && noted && i < noted->lender_count; i++) {
        if (noted->lenders[i] < count && parts[noted->lenders[i]].flaws)
            flawed = (int)noted->lenders[i];
    }
    if (flawed < 0 || (has_copy && noted->copy == COPY_WHOLE))
        return;
    file->flawed_part = flawed;
    file->lacks_synced_bytes |= !has_copy || noted->copy != COPY_SYNCED;
}

static void merge(struct planned_file *file, const struct noted_file *noted, const struct part *parts,
                  size_t count, int rank)
{
    struct noted_file *all = &file->noted;

    all->flushed = max_u64(all->flushed, noted->flushed);
    all->closed |= noted->closed;
    all->time = file_time_later(all->time, noted->time);
    if (noted->mode != FLUSH_OFF)
        all->mode = noted->mode;
    /* The primary holds the file, so its path is the freshest. */
    if (noted->disk.kind && noted->disk.stamp >= all->disk.stamp) {
        all->disk = noted->disk;
        all->path = noted->path;
        file->primary = rank;
    }
    for (size_t i = 0; i < noted->truncation_count; i++)
        APPEND(all->truncations, all->truncation_count, noted->truncations[i]);
    check_member(file, parts, count, rank);
    for (size_t i = 0; i < noted->member_count; i++) {
        if (noted->members[i] < count && parts[noted->members[i]].flaws)
            check_member(file, parts, count, noted->members[i]);
    }
}

static void add_record(struct planned_file *file, const struct record *record, uint64_t address)
{
    struct range kept = WHOLE_FILE;

    for (size_t i = 0; i < file->noted.truncation_count; i++) {
        if (file->noted.truncations[i].stamp >= record->stamp)
            kept.end = min_u64(kept.end, file->noted.truncations[i].size);
    }
    for (uint64_t i = 0; i < record->count && record->offset + i * record->stride < kept.end; i++) {
        struct extent run = {record->offset + i * record->stride, record->length,
                             address + i * record->length, record->stamp};
        run = extent_cut(&run, kept);
        must(extent_map_put(file->newest, &run, UINT64_MAX));
    }
}

static void add_records(struct planned_file *files, const struct part *part, bool are_lent)
{
    for (const struct record *record = part->records; record && record < part->records + part->record_count;
         record++) {
        struct planned_file *file = plan_find(files, record->file);
        const uint64_t place = are_lent ? ADDRESS_LOANED | (uint64_t)part->rank << LENDABLE_BITS : 0;

        if (file && record->stamp > file->noted.flushed &&
            (stamp_server(record->stamp) != part->rank) == are_lent &&
            record->address < (are_lent ? (uint64_t)1 << LENDABLE_BITS : ADDRESS_LOANED))
            add_record(file, record, place | record->address);
    }
}

int plan_holder(const struct extent *piece)
{
    return piece->address >= ADDRESS_LOANED ? (int)((piece->address - ADDRESS_LOANED) >> LENDABLE_BITS)
                                            : stamp_server(piece->stamp);
}

static void find_size(struct planned_file *file)
{
    const struct catalog_entry *last = NULL;

    file->disk_limit = NO_DISK_LIMIT;
    for (size_t i = 0; i < file->noted.truncation_count; i++) {
        const struct catalog_entry *truncation = &file->noted.truncations[i];
        if (truncation->stamp > file->noted.flushed && (!last || truncation->stamp > last->stamp))
            last = truncation;
        if (truncation->stamp > file->noted.flushed && truncation->value)
            file->disk_limit = min_u64(file->disk_limit, truncation->size);
    }
    file->size = max_u64(last ? last->size : 0, extent_map_end(file->newest));
}

static int note_holder(void *arg, const struct extent *piece)
{
    struct planned_file *file = arg;
    const uint16_t server = (uint16_t)plan_holder(piece);
    size_t i = file->holder_count;

    while (i > 0 && file->holders[i - 1] != server)
        i--;
    if (i == 0 && piece->stamp != 0)
        APPEND(file->holders, file->holder_count, server);
    return 0;
}

static bool is_dropped(const struct part *parts, size_t count, uint64_t id)
{
    for (const struct part *part = parts; part < parts + count; part++) {
        const struct noted_file *noted = part_noted(part, id);
        if (noted && noted->dropped)
            return true;
    }
    return false;
}

static int by_id(const struct planned_file *a, const struct planned_file *b)
{
    return (a->noted.id > b->noted.id) - (a->noted.id < b->noted.id);
}

struct planned_file *plan_files(const struct part *parts, size_t count)
{
    struct planned_file *files = NULL;

    for (const struct part *part = parts; part < parts + count; part++) {
        for (const struct noted_file *noted = part->files; noted; noted = noted->hh.next) {
            if (!noted->dropped && !plan_find(files, noted->id) && !is_dropped(parts, count, noted->id))
                files = add(files, noted);
        }
    }
    for (const struct part *part = parts; part < parts + count; part++) {
        for (const struct noted_file *noted = part->files; noted; noted = noted->hh.next) {
            struct planned_file *file = plan_find(files, noted->id);
            if (file)
                merge(file, noted, parts, count, (int)(part - parts));
        }
    }
    /* Of two records with one stamp the first stays, so a copy is used only where its original is gone. */
    for (const struct part *part = parts; part < parts + count; part++)
        add_records(files, part, false);
    for (const struct part *part = parts; part < parts + count; part++)
        add_records(files, part, true);
    for (struct planned_file *file = files; file; file = file->hh.next) {
        find_size(file);
        must(extent_map_walk(file->newest, WHOLE_FILE, note_holder, file));
    }
    HASH_SORT(files, by_id);
    return files;
}

void plan_free(struct planned_file *files)
{
    struct planned_file *file = files;

    HASH_CLEAR(hh, files);
    for (struct planned_file *next; file; file = next) {
        next = file->hh.next;
        extent_map_destroy(file->newest);
        decision_free(&file->decision);
        free(file->holders);
        free(file->noted.truncations);
        free(file);
    }
}

int plan_decider(const struct planned_file *file, const struct part *parts, size_t count)
{
    int any = -1;

    if (file->primary >= 0 && !parts[file->primary].is_given_up)
        return file->primary;
    for (const struct part *part = parts; part < parts + count; part++) {
        if (!part->is_given_up && part_noted(part, file->noted.id))
            return part->rank;
        any = any < 0 && !part->is_given_up ? part->rank : any;
    }
    return any;
}

const struct replay *plan_replay_of(const struct planned_file *file, const struct part *part)
{
    const struct replay *replay = part_replay(part, file->noted.id);

    return replay && replay->target == file->decision.facts.target ? replay : NULL;
}

bool plan_awaits_replay(const struct planned_file *file, const struct part *part)
{
    const struct replay *replay = plan_replay_of(file, part);
    size_t i = 0;

    if (file->decision.facts.stage != DECISION_MADE || part->is_given_up || (replay && !replay->failure))
        return false;
    while (i < file->holder_count && file->holders[i] != part->rank)
        i++;
    return i < file->holder_count;
}

struct replay_progress plan_replay_progress(const struct planned_file *file, const struct part *parts)
{
    struct replay_progress progress = {.is_complete = true,
                                       .flawed_part = file->flawed_part,
                                       .has_all_synced = !file->lacks_synced_bytes,
                                       .last_byte = -1};

    for (size_t i = 0; i < file->holder_count; i++) {
        const struct part *part = &parts[file->holders[i]];
        const struct replay *replay = plan_replay_of(file, part);

        if (replay && !replay->failure) {
            progress.has_damage |= !range_is_empty(replay->damage);
            progress.last_byte = replay->last_byte >= 0 ? replay->last_byte : progress.last_byte;
        } else if (part->is_given_up) {
            progress.flawed_part = progress.flawed_part < 0 ? part->rank : progress.flawed_part;
            progress.has_all_synced = false;
        } else {
            progress.is_complete = false;
            progress.failure = replay ? replay->failure : progress.failure;
        }
    }
    progress.has_all_synced &= !progress.has_damage;
    return progress;
}

int plan_failure(const struct planned_file *file, const struct part *parts)
{
    const int own = file->decision.facts.failure;

    return own ? own : plan_replay_progress(file, parts).failure;
}
