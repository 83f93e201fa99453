/* Where a sampled process has code. What was last read stays valid after the process has ended. */
#pragma once

#include "sampler/code.h"
#include "symbols/perf_map.h"

struct code_region {
    uint64_t start, end;
    uint64_t bias;
    struct code_file *file; /* NULL for code that was made at run time */
};

struct space {
    struct code *code;
    struct process process;
    bool ended;
    VEC(struct code_region) regions;
    uint64_t layout;           /* a hash of the executable mappings */
    uint64_t read_ns, cost_ns; /* when they were last read, and how long that took */
    uint64_t futile_ns;        /* when that last found nothing new */
    struct map sites;          /* what is known about each address that was asked about */
    struct arena site_arena;
    struct perf_map jit;
    uint64_t jit_read_ns;
    struct map nameless; /* frames by address, for code that the perf map may yet name */
};

/* space_close() is needed even if this fails. */
MUST_CHECK struct error *space_open(struct space *space, struct code *code, pid_t pid);
void space_close(struct space *space);

/* Reads the mappings again, also after an exec. True if the code is no longer where it was. */
bool space_refresh(struct space *space);
/* The same, for a stack that led out of the known code. Stacks that always do so cannot make it cost much. */
bool space_suspect(struct space *space);
/* Notices an exec or the end at once, and other changes after a while. */
void space_check(struct space *space, uint64_t now);

static inline const struct code_region *space_region(const struct space *space, uint64_t address)
{
    return vec_find_range(&space->regions, address);
}

/* As a walk_source's `find`. If a file's table has yet to be built, gives that file in `unprepared`, and false. */
bool space_rule(struct space *space, uint64_t address, const struct unwind_rule **rule, struct code_file **unprepared);
uint32_t space_frame(struct space *space, uint64_t address);
/* Names what it can of the code made at run time. False if there is such code, and no perf map. */
bool space_name_frames(struct space *space);
