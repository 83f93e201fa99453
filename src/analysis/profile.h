/* Weighted stacks, by thread. Samples fill it, and so can anything else that has a stack and a weight. Stacks share
 * their outer frames, so memory follows the number of distinct ones. */
#pragma once

#include "event/sample.h"

struct profile_thread {
    pid_t pid, tid; /* `tid` is 0 where it stands for several threads */
    const char *name;
    uint64_t weight;
};

struct profile_node {
    uint32_t caller; /* a node, or 0 */
    uint32_t frame;
};

struct profile {
    struct frame_catalog *catalog;
    VEC(struct profile_node) nodes;
    VEC(struct profile_thread) threads;
    struct map children, weights, thread_indexes;
    u32_vec latest; /* the nodes of the last stack, outermost first */
    uint64_t total, cut, by_state[SAMPLE_STATES];

    /* For reports; set by whoever fills the profile. */
    const char *title;
    const char *measure; /* what a weight measures, such as "cpu" or "wall" */
    const char *source;  /* where samples came from */
    uint64_t weight_ns;  /* the time that a weight of 1 stands for */
    uint64_t duration_ns;
    uint64_t dropped;
};

void profile_init(struct profile *profile, struct frame_catalog *catalog);
void profile_deinit(struct profile *profile);
/* A sample_sink's `take`, with the profile as its context. */
void profile_take(void *context, const struct sample *sample);

/* One distinct stack of one thread, with inlined calls as frames of their own. */
struct profile_stack {
    const struct profile_thread *thread;
    uint64_t weight;
    u32_vec frames; /* outermost first; never empty */
    size_t position;
};
/* Start with all zeroes. False after the last stack, and then `stack` needs no freeing. */
bool profile_next_stack(const struct profile *profile, struct profile_stack *stack);

static inline uint32_t profile_function_index(const struct profile *profile, uint32_t frame)
{
    return profile->catalog->frames.items[frame].function;
}

static inline const struct code_function *profile_function(const struct profile *profile, uint32_t index)
{
    return &profile->catalog->functions.items[index];
}

static inline double profile_percent(const struct profile *profile, uint64_t weight)
{
    return profile->total ? 100.0 * (double)weight / (double)profile->total : 0;
}
