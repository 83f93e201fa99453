/* Where a function is entered, and every way in which it is left other than by unwinding. */
#pragma once

#include "splice/flow.h"
#include "splice/plan.h"

enum exit_kind {
    EXIT_RETURN,
    EXIT_TAIL,     /* a jump to `target` in this file, or through `import` */
    EXIT_INDIRECT, /* a jump through a pointer */
    EXIT_DOUBTFUL, /* the same, but the pointer may lead to a label of the function's own */
    EXIT_RESTART,  /* no exit, but a jump through a table that may lead to the entry without being a call */
    EXIT_BY_TABLE, /* a jump through a table that may lead to `target`, a return with no room for a jump */
};

struct function_exit {
    uint64_t address;
    enum moment moment;
    enum exit_kind kind;
    uint64_t target;
    const struct relocation *import;
    bool direct_only; /* see struct site */
};

struct outline {
    uint64_t entry; /* the first instruction after a landing mark */
    u64_vec loops;  /* the function's own branches to its start */
    VEC(struct function_exit) exits;
};

/* Replaces what `outline` holds. */
void flow_outline(const struct flow *flow, const struct function *function, struct outline *outline);
void outline_deinit(struct outline *outline);
