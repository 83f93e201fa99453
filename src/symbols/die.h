/* Attributes and references of DWARF entries. Every chain is followed only so far, since it may be a loop. */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/memory.h"

/* Declares `child`, which is each child of the entry in turn. */
#define die_each_child(child, die) \
    for (Dwarf_Die child, *more_ = dwarf_child(die, &child) ? NULL : &child; more_; more_ = die_next(&child))
/* Moves to the next sibling. NULL if there is none. */
Dwarf_Die *die_next(Dwarf_Die *die);

/* The entry that an attribute refers to. False for NULL. */
bool attribute_target(Dwarf_Attribute *attribute, Dwarf_Die *target);
/* The end of the chain of abstract origins, which may be `die` itself. False if the chain is broken. */
bool die_origin(Dwarf_Die *die, Dwarf_Die *origin);

/* These also look in the entry's abstract origin and specification. */
Dwarf_Attribute *die_attribute(Dwarf_Die *die, unsigned name, Dwarf_Attribute *attribute);
uint64_t die_number(Dwarf_Die *die, unsigned name, uint64_t absent);
bool die_flag(Dwarf_Die *die, unsigned name);
/* NULL if it is absent. */
const char *die_string(Dwarf_Die *die, unsigned name);
/* A function's name, mangled if it has such a one; or NULL. */
const char *die_function_name(Dwarf_Die *die);
