/* Reduces DWARF's types to those of signature.h. */
#pragma once

#include "symbols/signature.h"
#include "symbols/units.h"

/* The type of a parameter, or of a function's result. It has no name yet. */
struct value_type debug_type_of(struct elf_file *file, Dwarf_Die *owner);
/* Its name, with "struct", "union" or "enum" before a tag if `tagged`. Belongs to the file. */
const char *debug_type_name_of(struct elf_file *file, Dwarf_Die *owner, bool tagged);

/* The entry of that type, behind any typedefs and qualifiers. Gives its tag; 0 for void; -1 if it cannot be read. */
int bare_type_of(Dwarf_Die *owner, Dwarf_Die *type);
/* Whether a class's own member functions keep C++ from copying it bit by bit. */
bool has_own_copying(Dwarf_Die *class);
