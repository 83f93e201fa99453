/* Plans the patches and trampolines for a set of sites. Pure: it reads code and returns bytes, and touches no process.
 */
#pragma once

#include "abi/region.h"
#include "splice/code.h"

/* In the order in which the probes at one instruction fire. */
enum moment {
    AT_CALL, /* before the instruction, unless control comes from one of the site's `loops` */
    BEFORE,
    WHEN_TAKEN, /* a conditional branch is taken */
    AFTER,      /* the instruction runs into the next one */
};

struct site {
    uint64_t address;
    enum moment moment;
    struct handler_call call;
    const uint64_t *loops; /* branches; each goes to the site's instruction, or to the landing mark before it */
    size_t loop_count;
    const char *refusal; /* set by the planner; a site that comes with one is left out */
    bool direct_only;    /* other sites cover the indirect ways to it, so it has no window and may get a detour */
};

/* What is so in one process and not in the file. */
struct hindrances {
    span_vec foreign; /* code that must be left alone, since it is not the file's */
    u64_vec pinned;   /* where threads may come back from older trampolines */
};

struct planned_patch {
    uint64_t address;
    enum patch_kind kind;
    struct span window;
    uint64_t target; /* the springboard's address for a short jump; else an offset in the code */
};

/* A thread that is at `address`, inside a window, has to go on at `offset` in the code instead. */
struct relocated_pc {
    uint64_t address;
    uint32_t offset;
};

struct plan {
    struct code_writer code;
    VEC(struct planned_patch) patches; /* by kind, then address */
    VEC(struct relocated_pc) moves;    /* by address */
    size_t detours;                    /* sites that are reached by patching every way to them */
};

/* Sets the `refusal` of each site that cannot be probed, and plans the others. */
void plan_sites(const struct code_map *code, const struct hindrances *hindrances, struct site *sites, size_t count,
                struct plan *plan);
void plan_deinit(struct plan *plan);
