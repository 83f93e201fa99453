/* Sampled stacks, and the catalog of the frames that they are made of. An analysis of samples gets nothing else. */
#pragma once

#include <sys/types.h>

#include "base/arena.h"
#include "base/map.h"
#include "base/vec.h"

enum code_role {
    CODE_ORDINARY,
    CODE_STARTUP, /* of the kind that comes before main, or before a thread's own function */
    CODE_LABEL,   /* no code, but a statement such as "[kernel]" */
};

/* One function, with its clones, its cold parts and its inlined copies. */
struct code_function {
    const char *name;
    const char *module; /* a path, or "" */
    const char *file;   /* where it is defined, or NULL */
    uint32_t line;
    enum code_role role;
};

/* A place in a function. */
struct code_frame {
    uint32_t function;
    uint32_t inlined_into; /* a frame, or 0 */
    const char *file;      /* or NULL */
    uint32_t line;
};

/* Frames and functions go by their indexes, of which 0 is never used. A frame may be filled in after samples have
 * named it, but before a report. The catalog owns its strings, and equal ones are the same pointer. */
struct frame_catalog {
    VEC(struct code_function) functions;
    VEC(struct code_frame) frames;
    struct map function_indexes, strings;
    struct arena arena;
};

void frame_catalog_init(struct frame_catalog *catalog);
void frame_catalog_deinit(struct frame_catalog *catalog);
/* The catalog's copy. NULL passes through. */
const char *frame_catalog_string(struct frame_catalog *catalog, const char *string);
/* Finds the function with the same name, module and file, or adds it. */
uint32_t frame_catalog_function(struct frame_catalog *catalog, struct code_function function);
uint32_t frame_catalog_add(struct frame_catalog *catalog, struct code_frame frame);

enum sample_state {
    SAMPLE_USER,
    SAMPLE_KERNEL,
    SAMPLE_QUEUED, /* could run, but had no processor */
    SAMPLE_ASLEEP,
    SAMPLE_MISSED, /* CPU time for which there is no stack */
    SAMPLE_STATES
};

struct sample {
    pid_t pid, tid; /* `tid` is 0 if the thread is not known */
    const char *thread_name;
    uint64_t weight; /* how many sampling periods it stands for */
    enum sample_state state;
    bool cut;               /* its outer frames are missing */
    const uint32_t *frames; /* innermost first, with labels for the state and the cut */
    size_t depth;
};

struct sample_sink {
    void (*take)(void *context, const struct sample *sample);
    void *context;
};
