/* A profile summed by function: as a tree, and as a graph. Both point into the profile's catalog. */
#pragma once

#include "analysis/profile.h"

struct tree_shape {
    bool by_thread;    /* each thread has a root of its own */
    bool inverted;     /* a node's children are its callers */
    bool skip_startup; /* stacks begin at main, or at a thread's own function */
};

struct profile_branch {
    uint32_t function;
    const struct profile_thread *thread;        /* if set, the node stands for that, and not for a function */
    uint32_t parent, first_child, next_sibling; /* 0 for none; siblings come heaviest first */
    uint32_t depth;                             /* 0 for node 0, which is the parent of the roots */
    uint64_t total, self;
};
typedef VEC(struct profile_branch) profile_tree;

/* Fills an empty tree. */
void profile_tree_build(const struct profile *profile, struct tree_shape shape, profile_tree *tree);
/* The node after `node` from the top down, or 0 after the last. Start with 0. Without `descend`, skips its children. */
uint32_t profile_tree_next(const profile_tree *tree, uint32_t node, bool descend);

struct function_cost {
    uint32_t function;
    uint64_t self, total; /* a stack counts once in `total`, however often the function is in it */
};
typedef VEC(struct function_cost) function_cost_vec;
/* Fills an empty vector with the functions that have any cost, by falling self cost. */
void profile_function_costs(const struct profile *profile, function_cost_vec *costs);

/* The cost of one line of a function: its own if `callee` is 0, else that of its calls to `callee`. */
struct line_cost {
    uint32_t function, callee;
    const char *file;
    uint64_t line;
    uint64_t weight;
    uint64_t outermost; /* the part in which the callee was not yet on the stack */
};
typedef VEC(struct line_cost) line_cost_vec;
/* Fills an empty vector, sorted by function and then by callee. */
void profile_line_costs(const struct profile *profile, line_cost_vec *costs);
