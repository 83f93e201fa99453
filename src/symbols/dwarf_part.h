/* The DWARF of one image, opened with libdw. */
#pragma once

#include <elfutils/libdw.h>

#include "symbols/image.h"

struct dwarf_part {
    struct image *image; /* borrowed */
    bool split;          /* a .dwo file, whose sections have that suffix */
    Dwarf *dwarf;
    Elf *elf;
    byte_vec copy; /* all that libdw sees */
};

/* Completes a part whose `image` and `split` are set. If libdw refuses it, `dwarf` stays NULL, and that is a problem.
 */
void dwarf_part_init(struct dwarf_part *part);
void dwarf_part_deinit(struct dwarf_part *part);

/* A section that libdw is not given, by the end of its name, such as "addr". Empty if there is none. */
struct bytes dwarf_part_section(const struct dwarf_part *part, const char *name);
/* The bytes from an attribute's value onwards. */
struct cursor dwarf_part_cursor(const struct dwarf_part *part, const Dwarf_Attribute *attribute);
