/* No extent crosses from one leaf's offsets into another's, and no leaf is empty. Every change is therefore a
 * series of steps, each within one leaf, and each either done or not done. */
#include "metadata/extent_map.h"

#include "common/stamp.h"
#include "metadata/extent_leaf.h"
#include "metadata/leaf_index.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A leaf that shrinks below this joins a neighbour, if that leaves as much room. */
#define LEAF_SPARSE (LEAF_EXTENTS / 4)

#define NEAR 4

struct extent_map {
    struct leaf_index index;
    size_t count;
    struct extent_pager *pager;
    extent_release release;
    void *arg;

    /* The last put that failed, and how far it got: its repeat must not release the same pieces again. */
    struct extent failed;
    uint64_t failed_at;
};

/* Replaces what lies in `left` and has a stamp of at most `through`. */
struct edit {
    struct range left;
    uint64_t through;
    const struct extent *extent; /* The replacement; NULL erases. */
    uint64_t merge_above;
};

struct extent_map *extent_map_create(struct extent_pager *pager, extent_release release, void *arg)
{
    struct extent_map *map = malloc(sizeof *map);
    if (map)
        *map = (struct extent_map){.pager = pager, .release = release, .arg = arg};
    return map;
}

void extent_map_destroy(struct extent_map *map)
{
    if (!map)
        return;
    for (struct leaf *leaf; (leaf = leaf_index_last(&map->index));) {
        if (map->release && leaf_pin(map->pager, leaf, false) == 0) {
            for (size_t i = 0; i < leaf->count; i++) {
                struct extent extent = leaf_extent(leaf, i);
                map->release(map->arg, &extent);
            }
        }
        leaf_index_remove(&map->index, UINT64_MAX);
        leaf_destroy(map->pager, leaf);
    }
    free(map);
}

size_t extent_map_count(const struct extent_map *map)
{
    return map->count;
}

uint64_t extent_map_end(const struct extent_map *map)
{
    const struct leaf *last = leaf_index_last(&map->index);
    return last ? last->end : 0;
}

/* The place of the first extent that ends after `offset`. */
static size_t position(struct leaf *leaf, uint64_t offset)
{
    if (offset >= leaf->end)
        return leaf->count;
    /* A rank that fills the gaps of another, and a flush, go through a leaf in small steps. */
    const bool is_near = leaf->found + NEAR < leaf->count && leaf_offset(leaf, leaf->found) <= offset &&
                         offset < leaf_offset(leaf, leaf->found + NEAR);
    size_t first = is_near ? leaf->found : 0;
    for (size_t span = is_near ? NEAR : leaf->count; span > 1; span -= span / 2)
        first += leaf_offset(leaf, first + span / 2) <= offset ? span / 2 : 0;
    leaf->found = (uint8_t)first;
    struct extent found = leaf_extent(leaf, first);
    return first + (extent_end(&found) <= offset);
}

static bool continues(const struct extent *left, const struct extent *right)
{
    uint64_t address = left->address == ADDRESS_NONE ? ADDRESS_NONE : left->address + left->length;
    return extent_end(left) == right->offset && address == right->address &&
           left->offset / LEASE_BYTES == (extent_end(right) - 1) / LEASE_BYTES;
}

static bool merges(const struct extent *left, const struct extent *right, uint64_t above)
{
    return left->stamp > above && left->stamp <= right->stamp && continues(left, right) &&
           stamp_server(left->stamp) == stamp_server(right->stamp);
}

static void note_change(struct leaf *leaf)
{
    leaf->changed = true;
    leaf->end = leaf->count ? extent_end(&leaf->extents[leaf->count - 1]) : 0;
}

/* Moves the extents from place `at` on to a new leaf, which covers the offsets from `start` on. */
static int split(struct extent_map *map, struct leaf *leaf, size_t at, uint64_t start)
{
    struct leaf *upper = leaf_create(map->pager, LEAF_EXTENTS);
    if (!upper)
        return -ENOMEM;
    int error = leaf_index_insert(&map->index, start, upper);
    if (error) {
        leaf_destroy(map->pager, upper);
        return error;
    }
    upper->count = (uint16_t)(leaf->count - at);
    memcpy(upper->extents, &leaf->extents[at], upper->count * sizeof *upper->extents);
    leaf->count = (uint16_t)at;
    note_change(leaf);
    note_change(upper);
    return 0;
}

/* Joins the two leaves that meet at `border`, if that is cheap, and mends an extent that it had cut. */
static bool join(struct extent_map *map, uint64_t border)
{
    if (border == 0 || border == UINT64_MAX)
        return false;
    struct leaf *lower = leaf_index_find(&map->index, border - 1);
    struct leaf *upper = leaf_index_find(&map->index, border);
    size_t count = lower->count + upper->count;
    if (!lower->extents || !upper->extents || count > LEAF_EXTENTS - LEAF_SPARSE ||
        leaf_reserve(map->pager, lower, count))
        return false;

    struct extent *last = &lower->extents[lower->count - 1];
    size_t mended = last->stamp == upper->extents->stamp && continues(last, upper->extents);
    if (mended)
        last->length += upper->extents->length;
    memcpy(last + 1, upper->extents + mended, (upper->count - mended) * sizeof *last);
    lower->count = (uint16_t)(count - mended);
    map->count -= mended;
    note_change(lower);
    leaf_index_remove(&map->index, border);
    leaf_destroy(map->pager, upper);
    return true;
}

static void tidy(struct extent_map *map, struct leaf *leaf, struct range covered)
{
    if (!leaf->count) {
        leaf_index_remove(&map->index, covered.start);
        leaf_destroy(map->pager, leaf);
    } else if (!join(map, covered.start)) {
        join(map, covered.end);
    }
}

static void release_part(struct extent_map *map, const struct extent *extent, struct range range)
{
    if (map->release) {
        struct extent piece = extent_cut(extent, range);
        map->release(map->arg, &piece);
    }
}

/* Edits `run`, which touches the extents from place `first` up to `last`, all of which give way. A full leaf
 * is split instead, and the edit does not advance. */
static int replace(struct extent_map *map, struct leaf *leaf, size_t first, size_t last, struct range run,
                   struct edit *edit)
{
    struct extent fresh[3];
    size_t count = 0;
    size_t from = first;

    if (first < last && leaf->extents[first].offset < run.start)
        fresh[count++] = extent_cut(&leaf->extents[first], (struct range){0, run.start});
    else if (first > 0 && edit->extent)
        fresh[count++] = leaf->extents[--from];
    if (edit->extent) {
        struct extent piece = extent_cut(edit->extent, run);
        if (count && merges(fresh, &piece, edit->merge_above)) {
            fresh->length += piece.length;
            fresh->stamp = piece.stamp;
        } else {
            fresh[count++] = piece;
        }
    }
    if (first < last && extent_end(&leaf->extents[last - 1]) > run.end)
        fresh[count++] = extent_cut(&leaf->extents[last - 1], (struct range){run.end, UINT64_MAX});

    size_t total = leaf->count - (last - from) + count;
    if (total > LEAF_EXTENTS) {
        /* An append leaves a full leaf behind. Its next step fills the empty one, and cannot fail. */
        if (first == leaf->count)
            return split(map, leaf, first, run.start);
        return split(map, leaf, leaf->count / 2, leaf->extents[leaf->count / 2].offset);
    }
    if (total > leaf->capacity && leaf_reserve(map->pager, leaf, total))
        return -ENOMEM;

    for (size_t i = first; i < last; i++)
        release_part(map, &leaf->extents[i], run);
    if (last < leaf->count && total != leaf->count)
        memmove(&leaf->extents[from + count], &leaf->extents[last], (leaf->count - last) * sizeof *fresh);
    for (size_t i = 0; i < count; i++)
        leaf->extents[from + i] = fresh[i];
    map->count = map->count - leaf->count + total;
    leaf->count = (uint16_t)total;
    note_change(leaf);
    edit->left.start = run.end;
    return 0;
}

/* Skips an extent that the edit leaves in place. The new bytes there are released, unless they are that very
 * extent. */
static void pass_over(struct extent_map *map, const struct extent *stays, struct edit *edit)
{
    struct range part = {edit->left.start, min_u64(extent_end(stays), edit->left.end)};
    if (edit->extent && (stays->stamp != edit->extent->stamp ||
                         extent_cut(stays, part).address != extent_cut(edit->extent, part).address))
        release_part(map, edit->extent, part);
    edit->left.start = part.end;
}

static int step(struct extent_map *map, struct leaf *leaf, uint64_t leaf_end, struct edit *edit)
{
    struct range run = {edit->left.start, min_u64(edit->left.end, leaf_end)};
    size_t first = position(leaf, run.start);
    size_t last = first;
    while (last < leaf->count && leaf->extents[last].offset < run.end) {
        if (leaf->extents[last].stamp > edit->through)
            run.end = leaf->extents[last].offset;
        else
            last++;
    }
    if (range_is_empty(run))
        pass_over(map, &leaf->extents[first], edit);
    else if (first == last && !edit->extent)
        edit->left.start = run.end;
    else
        return replace(map, leaf, first, last, run, edit);
    return 0;
}

static int apply(struct extent_map *map, struct edit *edit)
{
    while (!range_is_empty(edit->left) && map->index.root) {
        struct leaf *leaf = leaf_index_find(&map->index, edit->left.start);
        struct range covered = map->index.covered;
        size_t before = map->count;
        int error = leaf_pin(map->pager, leaf, true);
        if (error)
            return error;
        error = step(map, leaf, covered.end, edit);
        leaf_unpin(leaf);
        if (error)
            return error;
        if (map->count < before && leaf->count < LEAF_SPARSE)
            tidy(map, leaf, covered);
    }
    return 0;
}

static int put_first(struct extent_map *map, const struct extent *extent)
{
    struct leaf *leaf = leaf_create(map->pager, 1);
    if (!leaf)
        return -ENOMEM;
    leaf->extents[leaf->count++] = *extent;
    note_change(leaf);
    int error = leaf_index_insert(&map->index, 0, leaf);
    if (error)
        leaf_destroy(map->pager, leaf);
    else
        map->count = 1;
    return error;
}

int extent_map_put(struct extent_map *map, const struct extent *extent, uint64_t merge_above)
{
    if (!extent->stamp || extent->offset > OFFSET_LIMIT || extent->length > OFFSET_LIMIT - extent->offset)
        return -EINVAL;
    struct edit edit = {extent_range(extent), extent->stamp - 1, extent, merge_above};
    bool repeat = map->failed.stamp && memcmp(&map->failed, extent, sizeof *extent) == 0;
    if (repeat)
        edit.left.start = map->failed_at;
    if (range_is_empty(edit.left))
        return 0;

    int error;
    if (map->index.root) {
        error = apply(map, &edit);
    } else {
        struct extent rest = extent_cut(extent, edit.left);
        error = put_first(map, &rest);
    }
    if (error) {
        map->failed = *extent;
        map->failed_at = edit.left.start;
    } else if (repeat) {
        map->failed.stamp = 0;
    }
    return error;
}

int extent_map_erase(struct extent_map *map, struct range range, uint64_t through)
{
    return apply(map, &(struct edit){range, through, NULL, UINT64_MAX});
}

int extent_map_move(struct extent_map *map, const struct extent *piece, uint64_t address)
{
    struct extent moved = {piece->offset, piece->length, address, piece->stamp};
    return apply(map, &(struct edit){extent_range(piece), piece->stamp, &moved, UINT64_MAX});
}

static int visit_hole(uint64_t start, uint64_t end, extent_visitor visit, void *arg)
{
    return start < end ? visit(arg, &(struct extent){start, end - start, ADDRESS_NONE, 0}) : 0;
}

/* Advances `left` past what it has visited. */
static int walk_leaf(struct leaf *leaf, struct range *left, extent_visitor visit, void *arg)
{
    for (size_t i = position(leaf, left->start); i < leaf->count; i++) {
        struct extent piece = leaf_extent(leaf, i);
        if (piece.offset >= left->end)
            break;
        piece = extent_cut(&piece, *left);
        int result = visit_hole(left->start, piece.offset, visit, arg);
        if (result || (result = visit(arg, &piece)))
            return result;
        left->start = extent_end(&piece);
    }
    return 0;
}

int extent_map_walk(struct extent_map *map, struct range range, extent_visitor visit, void *arg)
{
    for (uint64_t at = range.start; at < range.end && map->index.root;) {
        struct leaf *leaf = leaf_index_find(&map->index, at);
        at = map->index.covered.end;
        if (leaf->end <= range.start)
            continue;
        int result = leaf_pin(map->pager, leaf, false);
        if (result)
            return result;
        result = walk_leaf(leaf, &range, visit, arg);
        leaf_unpin(leaf);
        if (result)
            return result;
    }
    return visit_hole(range.start, range.end, visit, arg);
}

static int take_first(void *arg, const struct extent *piece)
{
    *(struct extent *)arg = *piece;
    return 1;
}

int extent_map_first(struct extent_map *map, struct range range, struct extent *piece)
{
    int result = extent_map_walk(map, range, take_first, piece);
    return result < 0 ? result : 0;
}
