/* The calls that a compiler has inlined at an address. Strings belong to the file. */
#pragma once

#include "symbols/source.h"

struct inlined_call {
    const char *name; /* of the function that was inlined; mangled, if it has such a name */
    struct source_line definition;
    struct source_line call; /* in the function that it was inlined into */
};
typedef VEC(struct inlined_call) inlined_call_vec;

/* Replaces `calls`, outermost first. `start` is where the function, or its cold part, that holds `address` starts. */
void elf_inlined_calls(struct elf_file *file, uint64_t start, uint64_t address, inlined_call_vec *calls);
