/* The part of the catalog that line events refer to. */
#pragma once

#include "base/vec.h"

#define NO_LINE UINT32_MAX

/* A source function whose lines are timed, with all its copies. */
struct line_subject {
    const char *name, *module;
    const char *file;
    unsigned line;
    unsigned compiled, inlined; /* how many copies there are of each kind */
    bool calls_estimated;       /* the compiler does not say where each of its inlined copies is entered */
    bool optimised;             /* some copy is, so its counts need not be those of the source */
};

struct traced_line {
    uint32_t subject;
    const char *file;
    unsigned line;
    const char *refusal; /* why some of its sites are not probed, or NULL */
    uint32_t charged_to; /* then the line that gets its time, or NO_LINE */
    bool has_code;       /* somewhere it is the last line to start at an address */
};

enum step_kind {
    STEP_LINE,  /* control is at `line` */
    STEP_BEGIN, /* the same, and it is a call if that copy of the function was not under way */
    STEP_CALL,  /* the same, and it is always a call */
    STEP_END,   /* control is outside the subject's inlined copies */
};

struct line_step {
    enum step_kind kind;
    uint32_t subject, line;
    uint32_t copy;  /* tells inlined copies in one function apart, where that can be done */
    uint32_t level; /* in a function that is inlined into itself: 1 in the outermost copy; 0 if it is not known */
};

/* All that happens at one address. An EVENT_LINE names one in place of a function. */
struct line_stop {
    uint32_t container; /* the traced function whose code it is in */
    uint32_t first_step, step_count;
};

/* What a call of a traced function means. */
struct line_container {
    uint32_t subject;  /* that it is a copy of, or NO_LINE */
    bool continues;    /* it is the rest of the subject, split off by the compiler and called from its start */
    bool exit_refused; /* so a frame that seems unwound may have returned */
};

struct line_catalog {
    VEC(struct line_subject) subjects;
    VEC(struct traced_line) lines;
    VEC(struct line_step) steps;
    VEC(struct line_stop) stops;
    VEC(struct line_container) containers; /* by function */
};
