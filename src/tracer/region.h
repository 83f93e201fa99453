/* The regions of trampolines in a process (see abi/region.h). The process itself is the only record of what has been
 * done to it, so the same code serves sonde's own probes, a forked child's copy of them, and those of a dead sonde. */
#pragma once

#include "abi/agent.h"
#include "splice/plan.h"
#include "target/loan.h"
#include "target/module.h"
#include "target/resume.h"
#include "tracer/patch.h"

struct region {
    struct span span;
    struct region_header header; /* all zeroes if it was never finished, or makes no sense */
};
typedef VEC(struct region) region_vec;

/* Replaces `regions` with those in the process's current `maps`. */
void regions_find(const struct process *process, region_vec *regions);

/* Whether the module that it was made for is still there, and not another file at the same address. */
bool region_has_module(const struct process *process, const struct region *region);
/* Whether its patches are in place. */
bool region_is_applied(const struct process *process, const struct region *region);
/* Replaces `patches` with its undo log, which is empty if it is not sound. */
void region_read_log(const struct process *process, const struct region *region, patch_vec *patches);

/* Takes its patches out. `stuck` counts those that have to stay, and then so must the region. */
MUST_CHECK struct error *region_undo(const struct stop *stop, const struct region *region, resume_point_vec *points,
                                     size_t *stuck);

/* A region that is ready but for its address. */
struct draft {
    struct module module;
    const struct plan *plan;
    uint64_t edition;
    uint64_t address; /* once it is mapped */
    patch_vec patches;
};

uint64_t draft_size(const struct draft *draft);
/* Maps each draft near its module. */
MUST_CHECK struct error *drafts_map(struct loan *loan, struct draft *drafts, size_t count);
/* Writes the undo log, the agent and the trampolines to a mapped draft. */
MUST_CHECK struct error *draft_fill(const struct process *process, struct draft *draft,
                                    const struct agent_config *config);
/* Moves the threads out of its windows, and writes its patches. */
MUST_CHECK struct error *draft_apply(const struct stop *stop, const struct draft *draft, resume_point_vec *points);
