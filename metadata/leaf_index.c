#include "metadata/leaf_index.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define BRANCH_LEAVES 256

struct index_slot {
    uint64_t start;
    void *child; /* A branch in the root, a leaf in a branch. */
};

/* Never empty. A branch's first slot has the same start as the branch's slot in the root. */
struct index_node {
    size_t count;
    size_t capacity;
    struct index_slot slots[];
};

static size_t node_find(const struct index_node *node, uint64_t offset)
{
    size_t first = 0;
    for (size_t span = node->count; span > 1; span -= span / 2)
        first += node->slots[first + span / 2].start <= offset ? span / 2 : 0;
    return first;
}

static struct index_node *node_create(const struct index_slot *slots, size_t count)
{
    struct index_node *node = malloc(sizeof *node + count * sizeof *slots);
    if (node) {
        node->count = node->capacity = count;
        memcpy(node->slots, slots, count * sizeof *slots);
    }
    return node;
}

/* Returns the node, which may have moved, or NULL if it is unchanged for lack of memory. */
static struct index_node *node_insert(struct index_node *node, size_t at, struct index_slot slot)
{
    if (node->count == node->capacity) {
        node = realloc(node, sizeof *node + 2 * node->capacity * sizeof slot);
        if (!node)
            return NULL;
        node->capacity *= 2;
    }
    memmove(&node->slots[at + 1], &node->slots[at], (node->count++ - at) * sizeof slot);
    node->slots[at] = slot;
    return node;
}

static void node_remove(struct index_node *node, size_t at)
{
    memmove(&node->slots[at], &node->slots[at + 1], (--node->count - at) * sizeof *node->slots);
}

void leaf_index_search(struct leaf_index *index, uint64_t offset)
{
    const struct index_node *root = index->root;
    size_t in_root = node_find(root, offset);
    const struct index_node *branch = root->slots[in_root].child;
    size_t in_branch = node_find(branch, offset);

    index->leaf = branch->slots[in_branch].child;
    index->covered.start = branch->slots[in_branch].start;
    if (in_branch + 1 < branch->count)
        index->covered.end = branch->slots[in_branch + 1].start;
    else
        index->covered.end = in_root + 1 < root->count ? root->slots[in_root + 1].start : UINT64_MAX;
}

struct leaf *leaf_index_last(const struct leaf_index *index)
{
    if (!index->root)
        return NULL;
    const struct index_node *branch = index->root->slots[index->root->count - 1].child;
    return branch->slots[branch->count - 1].child;
}

static int plant(struct leaf_index *index, struct leaf *leaf)
{
    struct index_node *branch = node_create(&(struct index_slot){0, leaf}, 1);
    index->root = branch ? node_create(&(struct index_slot){0, branch}, 1) : NULL;
    if (index->root)
        return 0;
    free(branch);
    return -ENOMEM;
}

static int split_if_full(struct leaf_index *index, size_t in_root)
{
    struct index_node *branch = index->root->slots[in_root].child;
    if (branch->count < BRANCH_LEAVES)
        return 0;
    struct index_node *upper = node_create(&branch->slots[BRANCH_LEAVES / 2], BRANCH_LEAVES / 2);
    if (!upper)
        return -ENOMEM;
    struct index_node *root =
        node_insert(index->root, in_root + 1, (struct index_slot){upper->slots[0].start, upper});
    if (!root) {
        free(upper);
        return -ENOMEM;
    }
    index->root = root;
    branch->count = BRANCH_LEAVES / 2;
    return 0;
}

int leaf_index_insert(struct leaf_index *index, uint64_t start, struct leaf *leaf)
{
    index->covered = (struct range){0};
    if (!index->root)
        return plant(index, leaf);
    int error = split_if_full(index, node_find(index->root, start));
    if (error)
        return error;
    struct index_slot *slot = &index->root->slots[node_find(index->root, start)];
    struct index_node *branch =
        node_insert(slot->child, node_find(slot->child, start) + 1, (struct index_slot){start, leaf});
    if (!branch)
        return -ENOMEM;
    slot->child = branch;
    return 0;
}

void leaf_index_remove(struct leaf_index *index, uint64_t offset)
{
    struct index_node *root = index->root;
    size_t in_root = node_find(root, offset);
    struct index_node *branch = root->slots[in_root].child;

    index->covered = (struct range){0};
    node_remove(branch, node_find(branch, offset));
    if (branch->count) {
        root->slots[in_root].start = branch->slots[0].start;
    } else {
        free(branch);
        node_remove(root, in_root);
    }
    if (root->count) {
        struct index_node *first = root->slots[0].child;
        root->slots[0].start = first->slots[0].start = 0;
    } else {
        free(root);
        index->root = NULL;
    }
}
