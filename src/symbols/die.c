/* libdw has such helpers too, but up to 0.188 they look for DWARF 5's supplementary entries in the wrong file. */
#include "symbols/die.h"

#include "base/text.h"

#include <string.h>

enum {
    LONGEST_CHAIN = 16
};

Dwarf_Die *die_next(Dwarf_Die *die)
{
    Dwarf_Die next;
    if (dwarf_siblingof(die, &next) != 0 || next.addr <= die->addr)
        return NULL;
    *die = next;
    return die;
}

bool attribute_target(Dwarf_Attribute *attribute, Dwarf_Die *target)
{
    if (!attribute)
        return false;
    if (attribute->form != DW_FORM_ref_sup4 && attribute->form != DW_FORM_ref_sup8)
        return dwarf_formref_die(attribute, target) != NULL;
    uint64_t offset = 0;
    memcpy(&offset, attribute->valp, attribute->form == DW_FORM_ref_sup4 ? 4 : 8);
    Dwarf *shared = dwarf_getalt(dwarf_cu_getdwarf(attribute->cu));
    return shared && dwarf_offdie(shared, offset, target);
}

bool die_origin(Dwarf_Die *die, Dwarf_Die *origin)
{
    *origin = *die;
    for (unsigned i = 0; i < LONGEST_CHAIN; i++) {
        Dwarf_Attribute link;
        if (!dwarf_attr(origin, DW_AT_abstract_origin, &link))
            return true;
        if (!attribute_target(&link, origin))
            break;
    }
    return false;
}

Dwarf_Attribute *die_attribute(Dwarf_Die *die, unsigned name, Dwarf_Attribute *attribute)
{
    Dwarf_Die at = *die;
    for (unsigned i = 0; i < LONGEST_CHAIN; i++) {
        if (dwarf_attr(&at, name, attribute))
            return attribute;
        Dwarf_Attribute link;
        if (!attribute_target(
                dwarf_attr(&at, DW_AT_abstract_origin, &link) ?: dwarf_attr(&at, DW_AT_specification, &link), &at))
            break;
    }
    return NULL;
}

uint64_t die_number(Dwarf_Die *die, unsigned name, uint64_t absent)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(die_attribute(die, name, &attribute), &value) == 0 ? value : absent;
}

bool die_flag(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    bool value;
    return dwarf_formflag(die_attribute(die, name, &attribute), &value) == 0 && value;
}

const char *die_string(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(die_attribute(die, name, &attribute));
}

const char *die_function_name(Dwarf_Die *die)
{
    const char *linkage = die_string(die, DW_AT_linkage_name), *plain = die_string(die, DW_AT_name);
    linkage = linkage ? linkage : die_string(die, DW_AT_MIPS_linkage_name);
    /* In C, a linkage name is an alias for the assembler. */
    return linkage && (!plain || starts_with(linkage, "_Z") || starts_with(linkage, "_R")) ? linkage : plain;
}
