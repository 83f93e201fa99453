/* Stacks can be thousands of frames deep, so nothing here recurses. */
#include "analysis/profile_views.h"

#include "base/text.h"

static const struct code_function *function_at(const struct profile *profile, const u32_vec *frames, size_t index)
{
    return profile_function(profile, profile_function_index(profile, frames->items[index]));
}

/* How many outer frames only start the program or the thread. Some code always remains. */
static size_t count_startup(const struct profile *profile, const u32_vec *frames)
{
    size_t count = 0;
    while (count + 1 < frames->count && function_at(profile, frames, count)->role == CODE_STARTUP &&
           function_at(profile, frames, count + 1)->role != CODE_LABEL)
        count++;
    return count;
}

/* Gives the child for `branch`'s function or thread, with `weight` added. */
static uint32_t descend_to(profile_tree *tree, struct map *children, uint32_t parent, uint32_t name,
                           struct profile_branch branch)
{
    uint64_t key = (uint64_t)parent << 32 | name;
    uint32_t node = map_number(children, key);
    if (node) {
        tree->items[node].total += branch.total;
        return node;
    }
    branch.parent = parent;
    branch.depth = tree->items[parent].depth + 1;
    map_set_number(children, key, tree->count);
    vec_push(tree, branch);
    return tree->count - 1;
}

struct rank {
    uint32_t node;
    uint64_t total;
    const char *name;
};

static int compare_ranks(const void *left, const void *right)
{
    const struct rank *a = left, *b = right;
    return a->total != b->total ? COMPARE(a->total, b->total) : strcmp(b->name, a->name);
}

/* Lightest first, each in front of its siblings. */
static void link_siblings(const struct profile *profile, profile_tree *tree)
{
    AUTO_VEC VEC(struct rank) ranks = {0};
    for (uint32_t node = 1; node < tree->count; node++) {
        const struct profile_branch *branch = &tree->items[node];
        const char *name = branch->thread ? branch->thread->name : profile_function(profile, branch->function)->name;
        vec_push(&ranks, (struct rank){node, branch->total, name});
    }
    vec_sort(&ranks, compare_ranks);
    vec_each (rank, &ranks) {
        struct profile_branch *branch = &tree->items[rank->node], *parent = &tree->items[branch->parent];
        branch->next_sibling = parent->first_child;
        parent->first_child = rank->node;
    }
}

void profile_tree_build(const struct profile *profile, struct tree_shape shape, profile_tree *tree)
{
    CLEANUP(map_deinit) struct map children = {0};
    vec_push(tree, (struct profile_branch){.total = profile->total});
    for (struct profile_stack stack = {0}; profile_next_stack(profile, &stack);) {
        uint32_t node = 0;
        if (shape.by_thread)
            node = descend_to(tree, &children, 0, stack.thread - profile->threads.items,
                              (struct profile_branch){.thread = stack.thread, .total = stack.weight});
        size_t first = shape.skip_startup ? count_startup(profile, &stack.frames) : 0, count = stack.frames.count;
        for (size_t i = first; i < count; i++) {
            uint32_t frame = stack.frames.items[shape.inverted ? count - 1 - (i - first) : i];
            uint32_t function = profile_function_index(profile, frame);
            node = descend_to(tree, &children, node, function,
                              (struct profile_branch){.function = function, .total = stack.weight});
        }
        tree->items[node].self += stack.weight;
    }
    link_siblings(profile, tree);
}

uint32_t profile_tree_next(const profile_tree *tree, uint32_t node, bool descend)
{
    if (descend && tree->items[node].first_child)
        return tree->items[node].first_child;
    while (node && !tree->items[node].next_sibling)
        node = tree->items[node].parent;
    return tree->items[node].next_sibling;
}

static int compare_function_costs(const void *left, const void *right)
{
    const struct function_cost *a = left, *b = right;
    if (a->self != b->self)
        return COMPARE(b->self, a->self);
    return a->total != b->total ? COMPARE(b->total, a->total) : COMPARE(a->function, b->function);
}

/* True the first time that a stack shows the function. */
static bool first_in_stack(size_t *seen, uint32_t function, const struct profile_stack *stack)
{
    bool first = seen[function] != stack->position;
    seen[function] = stack->position;
    return first;
}

void profile_function_costs(const struct profile *profile, function_cost_vec *costs)
{
    size_t count = profile->catalog->functions.count;
    AUTO_FREE struct function_cost *all = NEW_ARRAY(struct function_cost, count);
    AUTO_FREE size_t *seen = NEW_ARRAY(size_t, count);
    for (struct profile_stack stack = {0}; profile_next_stack(profile, &stack);) {
        vec_each (frame, &stack.frames) {
            uint32_t function = profile_function_index(profile, *frame);
            all[function].total += first_in_stack(seen, function, &stack) ? stack.weight : 0;
            all[function].self += frame == vec_last(&stack.frames) ? stack.weight : 0;
        }
    }
    for (uint32_t function = 0; function < count; function++)
        if (all[function].total)
            vec_push(costs, (struct function_cost){function, all[function].self, all[function].total});
    vec_sort(costs, compare_function_costs);
}

static int compare_line_costs(const void *left, const void *right)
{
    const struct line_cost *a = left, *b = right;
    if (a->function != b->function)
        return COMPARE(a->function, b->function);
    if (a->callee != b->callee)
        return COMPARE(a->callee, b->callee);
    return a->file != b->file ? strcmp(a->file ? a->file : "", b->file ? b->file : "") : COMPARE(a->line, b->line);
}

static struct line_cost *find_line_cost(const struct profile *profile, line_cost_vec *costs, struct map *indexes,
                                        uint32_t frame, uint32_t callee)
{
    uint64_t key = (uint64_t)frame << 32 | callee;
    if (!map_number(indexes, key)) {
        const struct code_frame *place = &profile->catalog->frames.items[frame];
        vec_push(costs, (struct line_cost){place->function, callee, place->file, place->line, 0, 0});
        map_set_number(indexes, key, costs->count);
    }
    return &costs->items[map_number(indexes, key) - 1];
}

/* Several frames can be on one line. */
static void merge_line_costs(line_cost_vec *costs)
{
    vec_sort(costs, compare_line_costs);
    size_t kept = 0;
    vec_each (cost, costs) {
        if (kept && compare_line_costs(&costs->items[kept - 1], cost) == 0) {
            costs->items[kept - 1].weight += cost->weight;
            costs->items[kept - 1].outermost += cost->outermost;
        } else {
            costs->items[kept++] = *cost;
        }
    }
    costs->count = kept;
}

void profile_line_costs(const struct profile *profile, line_cost_vec *costs)
{
    CLEANUP(map_deinit) struct map indexes = {0};
    AUTO_FREE size_t *seen = NEW_ARRAY(size_t, profile->catalog->functions.count);
    for (struct profile_stack stack = {0}; profile_next_stack(profile, &stack);) {
        vec_each (frame, &stack.frames) {
            first_in_stack(seen, profile_function_index(profile, *frame), &stack);
            uint32_t callee = frame == vec_last(&stack.frames) ? 0 : profile_function_index(profile, frame[1]);
            struct line_cost *cost = find_line_cost(profile, costs, &indexes, *frame, callee);
            cost->weight += stack.weight;
            cost->outermost += callee && first_in_stack(seen, callee, &stack) ? stack.weight : 0;
        }
    }
    merge_line_costs(costs);
}
