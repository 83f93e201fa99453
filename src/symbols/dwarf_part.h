/* The DWARF of one image, opened with libdw. */
#pragma once

#include <elfutils/libdw.h>

#include "symbols/image.h"

/* The sections that libdw is not given. */
enum own_section {
    DEBUG_ADDR,
    DEBUG_RANGES,
    DEBUG_RNGLISTS,
    DEBUG_LOC,
    DEBUG_LOCLISTS,
    OWN_SECTIONS
};

struct dwarf_part {
    struct elf_image *image; /* borrowed */
    bool split;              /* a .dwo file, whose sections have that suffix */
    Dwarf *dwarf;
    Elf *elf;
    byte_vec copy; /* all that libdw sees */
    struct section *own[OWN_SECTIONS];
};

/* Completes a part whose `image` and `split` are set. If libdw refuses it, `dwarf` stays NULL, and that is a problem.
 */
void dwarf_part_init(struct dwarf_part *part);
void dwarf_part_deinit(struct dwarf_part *part);

/* Read on first use. Empty if there is none. */
struct bytes dwarf_part_section(const struct dwarf_part *part, enum own_section which);
/* The bytes from an attribute's value onwards. */
struct cursor dwarf_part_cursor(const struct dwarf_part *part, const Dwarf_Attribute *attribute);
