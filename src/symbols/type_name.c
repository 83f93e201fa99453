/* Spells a type for people. The parameters of a function type and the bounds of an array are left out. */
#include "symbols/types.h"

enum {
    DEEPEST_NAME = 16,
    LONGEST_WORD = 1024
};

/* gcc's names for the integers, and the shorter ones that clang and most programmers use. */
static const char *usual_spelling(const char *name)
{
    static const char *const spellings[][2] = {
        {"short int", "short"},
        {"short unsigned int", "unsigned short"},
        {"long int", "long"},
        {"long unsigned int", "unsigned long"},
        {"long long int", "long long"},
        {"long long unsigned int", "unsigned long long"},
        {"__int128 unsigned", "unsigned __int128"},
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (equal(name, spellings[i][0]))
            return spellings[i][1];
    return name;
}

static const char *keyword(int tag)
{
    if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type)
        return "struct ";
    if (tag == DW_TAG_union_type)
        return "union ";
    return tag == DW_TAG_enumeration_type ? "enum " : "";
}

/* What an unnamed type adds after the type that it is made from. */
static const char *modifier(int tag)
{
    static const struct {
        int tag;
        const char *text;
    } modifiers[] = {
        {DW_TAG_pointer_type, "*"},         {DW_TAG_reference_type, "&"},       {DW_TAG_rvalue_reference_type, "&&"},
        {DW_TAG_ptr_to_member_type, "::*"}, {DW_TAG_array_type, "[]"},          {DW_TAG_subroutine_type, "()"},
        {DW_TAG_const_type, "const"},       {DW_TAG_volatile_type, "volatile"}, {DW_TAG_atomic_type, "_Atomic"},
        {DW_TAG_restrict_type, ""},
    };
    for (size_t i = 0; i < COUNT_OF(modifiers); i++)
        if (modifiers[i].tag == tag)
            return modifiers[i].text;
    return NULL;
}

static const char *modified(struct arena *arena, const char *inner, const char *word, int tag)
{
    bool after_pointer = ends_with(inner, "*") || ends_with(inner, "&");
    bool qualifier = tag == DW_TAG_const_type || tag == DW_TAG_volatile_type || tag == DW_TAG_atomic_type;
    if (!*word)
        return inner;
    if (qualifier && !after_pointer)
        return arena_format(arena, "%s %s", word, inner);
    if (ends_with(inner, "()") || ends_with(inner, "[]")) {
        int stem = (int)strlen(inner) - 2;
        return arena_format(arena, "%.*s(%s)%s", stem, inner, word, inner + stem);
    }
    return arena_format(arena, "%s%s%s", inner, after_pointer ? "" : " ", word);
}

static const char *spell(struct arena *arena, Dwarf_Die *owner, bool tagged, unsigned depth)
{
    Dwarf_Attribute link;
    Dwarf_Die type;
    if (!die_attribute(owner, DW_AT_type, &link))
        return "void";
    if (depth > DEEPEST_NAME || !attribute_target(&link, &type) ||
        (dwarf_attr(&type, DW_AT_signature, &link) && !attribute_target(&link, &type)))
        return "?";
    int tag = dwarf_tag(&type);
    const char *name = die_string(&type, DW_AT_name);
    if (name)
        return arena_format(arena, "%s%.*s", tagged ? keyword(tag) : "", LONGEST_WORD, usual_spelling(name));
    if (modifier(tag))
        return modified(arena, spell(arena, &type, tagged, depth + 1), modifier(tag), tag);
    return *keyword(tag) ? arena_format(arena, "%s{...}", keyword(tag)) : "?";
}

const char *debug_type_name_of(struct elf_file *file, Dwarf_Die *owner, bool tagged)
{
    return spell(&file->arena, owner, tagged, 0);
}
