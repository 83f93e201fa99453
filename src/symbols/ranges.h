/* A file's code, cut into the ranges that its symbols and FDEs describe. No instruction is decoded.
 *
 * A range is a function or a cold part of one. Each function symbol starts a range, even inside another symbol or an
 * FDE, and so does each FDE. A label starts one only if it is global and lies in no other range. A symbol with no size
 * reaches to the end of its FDE, else to the next range. Code that nothing describes, and the PLT, lie in no range. */
#pragma once

#include "symbols/unwind.h"

struct code_range {
    uint64_t start, end;
    const struct symbol *symbols; /* those at `start`, best first; NULL if it has none */
    uint32_t symbol_count;
    const struct fde *fde; /* the one that covers `start`, or NULL */
    bool sized;            /* `end` comes from a symbol's size or an FDE, and is not a guess */
};
typedef VEC(struct code_range) code_range_vec;
/* By address, with no overlaps, each inside one of elf_code_areas(). Belongs to the file. */
const code_range_vec *elf_code_ranges(struct elf_file *file);
