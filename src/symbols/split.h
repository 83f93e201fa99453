/* Split DWARF, where most of a unit stays in a .dwo file beside the object file. */
#pragma once

#include "symbols/units.h"

/* Sets the unit's `part` and `body`. If they are in a .dwo file that is missing or stale, that is a problem, and `part`
 * stays NULL. */
void find_unit_body(struct elf_file *file, struct unit *unit);
void close_unit_body(struct unit *unit);
