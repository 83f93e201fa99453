/* What the three files of the planner share. */
#pragma once

#include "base/map.h"
#include "splice/plan.h"

/* Whole instructions that move to a trampoline, and perhaps some padding after them. */
struct window {
    uint64_t start, end;
    uint64_t code_end;    /* where the padding starts */
    uint64_t springboard; /* if it is too small for a jump; 0 until one is found */
    bool closed;          /* its last instruction has to be the last */
};
typedef VEC(struct window) window_vec;

/* What the planner has done with a byte, beside what the code map says. */
enum use {
    USE_WINDOW = 1,  /* it is in a window */
    USE_JUMP = 2,    /* a jump is written over it */
    USE_FOREIGN = 4, /* see struct hindrances */
    USE_PINNED = 8,
    USE_DETOUR = 16, /* its instruction stays in place, and every way to it passes a probe */
};

struct planner {
    const struct code_map *code;
    uint8_t *uses;
    window_vec windows;
};

static inline uint8_t planner_uses(const struct planner *planner, uint64_t address)
{
    return span_holds(planner->code->span, address) ? planner->uses[address - planner->code->span.start] : USE_FOREIGN;
}

static inline void planner_use(struct planner *planner, struct span span, uint8_t uses)
{
    for (uint64_t at = MAX(span.start, planner->code->span.start); at < MIN(span.end, planner->code->span.end); at++)
        planner->uses[at - planner->code->span.start] |= uses;
}

/* windows.c: chooses windows, by address, for as many of the sorted `instructions` as it can. */
void choose_windows(struct planner *planner, const u64_vec *instructions);

/* trampolines.c: `sites` are sorted by address and moment, and none is refused. */
typedef VEC(const struct site *) site_list;
void write_trampolines(const struct planner *planner, const site_list *sites, struct plan *plan);
