/* The function table that the Go runtime itself uses (pclntab), from Go 1.18 on. Stripping leaves it in place. */
#pragma once

#include "symbols/cursor.h"
#include "symbols/elf.h"

enum go_role {
    GO_ORDINARY,
    GO_OUTERMOST, /* at the bottom of a goroutine's or the scheduler's stack */
    GO_SWITCHES,  /* loads the stack pointer, so its depths do not hold */
};

struct go_function {
    uint64_t start, end;
    const char *name; /* belongs to the file */
    enum go_role role;
    struct bytes depths;
};
typedef VEC(struct go_function) go_function_vec;

/* Fills `functions` by address, with no overlaps. It stays empty if the file has no such table. */
void go_functions(struct elf_file *file, go_function_vec *functions);

/* From `start` to `end`, the function has `depth` bytes of stack on top of its return address. */
struct go_depths {
    uint64_t start, end;
    int64_t depth;
    struct cursor rest;
    uint64_t limit;
};
struct go_depths go_depths_of(const struct go_function *function);
/* Moves to the first or next stretch of code. False after the last. */
bool go_next_depth(struct go_depths *depths);
