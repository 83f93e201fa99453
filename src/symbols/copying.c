/* The C++ ABI passes a class through a hidden pointer if the programmer wrote its destructor, copy constructor or move
 * constructor, or left it neither of those constructors. This reads that from the declarations in the class. */
#include "symbols/types.h"

/* A template's instance has its arguments in its name, and its constructors have not. */
static bool is_constructor_name(const char *name, const char *class_name)
{
    size_t length = strcspn(class_name, "<");
    return strncmp(name, class_name, length) == 0 && !name[length];
}

static bool takes_only_its_class(Dwarf_Die *constructor, const char *class_name)
{
    unsigned count = 0;
    bool own = false;
    die_each_child (parameter, constructor) {
        if (dwarf_tag(&parameter) != DW_TAG_formal_parameter || die_flag(&parameter, DW_AT_artificial))
            continue;
        Dwarf_Die reference, target;
        int tag = bare_type_of(&parameter, &reference);
        own = (tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type) &&
              bare_type_of(&reference, &target) > 0 && equal(die_string(&target, DW_AT_name) ?: "", class_name);
        count++;
    }
    return count == 1 && own;
}

bool has_own_copying(Dwarf_Die *class)
{
    const char *class_name = die_string(class, DW_AT_name) ?: "";
    bool some_deleted = false, some_usable = false;
    die_each_child (method, class) {
        const char *name = dwarf_tag(&method) == DW_TAG_subprogram ? die_string(&method, DW_AT_name) : NULL;
        if (!name)
            continue;
        bool copies = is_constructor_name(name, class_name) && takes_only_its_class(&method, class_name);
        if (!copies && *name != '~')
            continue;
        bool deleted = die_flag(&method, DW_AT_deleted);
        if (!deleted && !die_flag(&method, DW_AT_artificial) &&
            die_number(&method, DW_AT_defaulted, DW_DEFAULTED_no) != DW_DEFAULTED_in_class)
            return true;
        some_deleted |= copies && deleted;
        some_usable |= copies && !deleted;
    }
    return some_deleted && !some_usable;
}
