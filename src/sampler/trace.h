/* One thread's stack, from its registers and its memory. */
#pragma once

#include "runtime/walk.h"
#include "sampler/space.h"

enum {
    DEEPEST_STACK = 4096,
    STACK_COPY_SIZE = 32 << 10, /* how much of a stack a perf event copies */
    STACK_WINDOW = 8 << 10,
};

/* Large, and reused from one sample to the next. */
struct trace {
    uint64_t addresses[DEEPEST_STACK];
    size_t depth;
    bool whole;
    bool far; /* it needed memory that a perf event's copy would not hold */

    /* What the walk lacked. */
    bool strayed;
    struct code_file *unprepared, *unranged;

    struct space *space;
    uint64_t first_sp;
    bool live;
    uint64_t window_start;
    struct bytes window;
    uint8_t buffer[STACK_WINDOW];
};

/* Walks `copy`, which starts at the stack pointer, or the process's own memory if that is NULL. It does nothing slow,
 * so the thread may be held meanwhile. */
void trace_walk(struct trace *trace, struct space *space, const struct walk *start, const struct bytes *copy);
/* Does the slow work that the last walk went without. True if another walk would now get further. */
bool trace_catch_up(struct trace *trace);
/* Both in turn until the stack is as good as it gets, for memory that stays as it is. */
void trace_walk_patiently(struct trace *trace, struct space *space, const struct walk *start, const struct bytes *copy);

/* Goes on from the last frame by a chain of frame pointers that the kernel has followed: a pc, then return addresses.
 */
void trace_join_chain(struct trace *trace, struct cursor chain);

struct stack {
    u32_vec frames; /* innermost first; empty for no stack */
    bool cut;
};
void trace_to_stack(const struct trace *trace, struct stack *stack);
