/* Builds a file's compact unwind table, from .eh_frame and from Go's own tables. */
#pragma once

#include "abi/unwind.h"
#include "symbols/elf.h"

/* The caller frees it. Code that the file does not describe, or describes in a way that a rule cannot hold, has the
 * kind UNWIND_UNKNOWN. */
struct unwind_table *unwind_table_build(struct elf_file *file) __attribute__((returns_nonnull));
