/* Where a parameter is at its function's first instruction. */
#pragma once

#include "symbols/signature.h"
#include "symbols/units.h"

/* `parameter` is a child of the function's own entry, not of its abstract origin. */
struct value_place place_at_entry(struct elf_file *file, struct dwarf_function *function, Dwarf_Die *parameter);
