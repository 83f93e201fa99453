/* One compiled function as DWARF describes it: which source functions are in it, and where their statements start. */
#pragma once

#include "symbols/source.h"

/* A function as the programmer wrote it. It belongs to the file. Each unit that has a copy may give one of its own. */
struct source_function {
    const char *name;  /* mangled, if it has such a name */
    const char *plain; /* with no scope */
    struct source_line definition;
    unsigned column;
};

#define NO_INSTANCE UINT32_MAX

/* The compiled function itself, or one call that was inlined into it. */
struct instance {
    const struct source_function *source;
    uint32_t parent; /* an earlier one */
    struct source_line call;
    uint64_t entry;
    bool entry_known; /* else `entry` is only where its first range starts */
    uint32_t first_range, range_count;
    unsigned last_line; /* of its own file that any of its code comes from, once the statements have been read */
};

struct statement {
    uint64_t address;
    struct source_line at;
    unsigned column;
    bool marked;       /* by the compiler; else it is only where the instructions come to be of this line */
    uint32_t instance; /* whose source it is part of */
};

/* In one file, equal paths are the same pointer. All zeroes is an empty body. */
struct body {
    VEC(struct instance) instances; /* the first is the function itself */
    span_vec ranges;
    /* By address, and at one address in the order of the source. */
    VEC(struct statement) statements;
    /* gcc marks where each statement of the source starts, in the source's order, however it has moved the code.
     * LLVM only says which line each instruction comes from, and then each change of line is taken for a statement. */
    bool marks_statements;
    bool optimised; /* known once the statements have been read */
};

/* Replaces what `body` holds, but for its statements. False if DWARF knows of no function with this entry. */
bool elf_read_body(struct elf_file *file, uint64_t entry, struct body *body);
/* Adds the statements to a body that has just been read. */
void elf_read_statements(struct elf_file *file, struct body *body);
void body_deinit(struct body *body);

/* The innermost instance whose code holds `address`, or NO_INSTANCE. */
uint32_t body_instance_at(const struct body *body, uint64_t address);
