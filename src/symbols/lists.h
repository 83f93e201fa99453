/* DWARF's lists of address ranges and of locations. */
#pragma once

#include "symbols/units.h"

/* Appends where the entry's code is, in DWARF's order. The entry is the unit's head, or lies in its body. */
void die_ranges(struct elf_file *file, const struct unit *unit, Dwarf_Die *die, span_vec *ranges);
/* Its DW_AT_low_pc, or 0. */
uint64_t die_low_address(const struct unit *unit, Dwarf_Die *die);

/* The first expression that a location list gives for `address`. False if it gives none. */
bool debug_location_at(struct elf_file *file, const struct unit *unit, Dwarf_Attribute *attribute, uint64_t address,
                       struct bytes *expression);

/* An entry of the unit's table of addresses, or 0. */
uint64_t debug_indexed_address(const struct unit *unit, uint64_t index);
