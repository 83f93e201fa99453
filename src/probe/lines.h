/* What the files of the line provider share. */
#pragma once

#include "probe/provider.h"
#include "symbols/body.h"

/* A step, and where it is taken. */
struct line_mark {
    uint64_t address;
    struct line_step step;
    unsigned column;
    uint32_t before; /* the line that control comes from, if that is always the same; else NO_LINE */
};
typedef VEC(struct line_mark) line_mark_vec;

/* One compiled function that holds copies of subjects. */
struct container {
    struct probe_set *set;
    struct probe_file *file;
    const struct function *function;
    const struct body *body;
    const struct map *subjects; /* by source function, its subject plus one */
    instruction_vec code;       /* the live instructions, by address */
    bool is_part;
    bool resumes; /* it has the body of a coroutine, so to run it is not to call that */
    uint32_t id;  /* in the catalog */
};

/* line_marks.c: appends the steps of one subject, in order. */
void find_line_marks(const struct container *container, uint32_t subject, line_mark_vec *marks);
/* line_levels.c: gives them their levels, if the subject is inlined into itself. */
void find_line_levels(const struct container *container, uint32_t subject, line_mark_vec *marks);
/* line_flow.c: drops those that can never change anything. */
void drop_idle_marks(const struct container *container, line_mark_vec *marks);
/* line_sites.c: probes the subjects' lines in the function at `entry`. */
void add_line_sites(struct probe_set *set, struct probe_file *file, uint64_t entry, const struct map *subjects);
/* The line's number in the catalog, which gets it the first time. */
uint32_t line_number(struct probe_set *set, uint32_t subject, struct source_line at);

static inline uint32_t subject_of(const struct container *container, uint32_t instance)
{
    return (uint32_t)map_number(container->subjects, (uintptr_t)container->body->instances.items[instance].source) - 1;
}

/* gcc may split a function in two, and then inline the second half into the first, as a call from no real line. */
static inline bool is_rejoined_part(const struct container *container, uint32_t index)
{
    const struct instance *instance = &container->body->instances.items[index];
    return index && subject_of(container, instance->parent) == subject_of(container, index) &&
           instance->call.line <= instance->source->definition.line;
}
