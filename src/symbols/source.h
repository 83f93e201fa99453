/* Source positions, from the DWARF in a file or in its debug files. Strings belong to the file. */
#pragma once

#include "symbols/elf.h"

struct source_line {
    const char *file; /* a whole path where DWARF gives one; NULL if unknown */
    unsigned line;
};

/* The file that the DWARF comes from, or NULL if there is none. */
const char *elf_debug_path(struct elf_file *file);
/* NULL if the file has DWARF. Else an error that says what is missing and how to get it. */
MUST_CHECK struct error *elf_require_dwarf(struct elf_file *file);

/* The line of the instruction at `address`, in the innermost inlined function. */
struct source_line elf_line_at(struct elf_file *file, uint64_t address);
/* The same, but code that was inlined from a system header counts as the line that calls it. */
struct source_line elf_own_line_at(struct elf_file *file, uint64_t address);
/* Where the function that starts at `address` is defined. */
struct source_line elf_definition_at(struct elf_file *file, uint64_t address);
