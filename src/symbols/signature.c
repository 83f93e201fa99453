/* A function that is also inlined, or cloned, has two entries. The abstract one lists the parameters as the source has
 * them. The concrete one says where they are, in any order, and may leave some out. */
#include "symbols/signature.h"

#include "symbols/demangle.h"
#include "symbols/place.h"
#include "symbols/types.h"

enum {
    MOST_PARAMETERS = 256,
    LANGUAGE_CXX_17 = 0x2a,
    LANGUAGE_CXX_20 = 0x2b,
    LANGUAGE_C17 = 0x2c
};
enum language {
    LANGUAGE_OTHER,
    LANGUAGE_C,
    LANGUAGE_CXX,
    LANGUAGE_ASSEMBLY
};

struct parameter_list {
    VEC(Dwarf_Die) dies;
    bool variadic, cut;
};

static enum language language_of(struct unit *unit)
{
    switch (die_number(&unit->body, DW_AT_language, 0)) {
    case DW_LANG_C89:
    case DW_LANG_C:
    case DW_LANG_C99:
    case DW_LANG_C11:
    case LANGUAGE_C17:
        return LANGUAGE_C;
    case DW_LANG_C_plus_plus:
    case DW_LANG_C_plus_plus_03:
    case DW_LANG_C_plus_plus_11:
    case DW_LANG_C_plus_plus_14:
    case LANGUAGE_CXX_17:
    case LANGUAGE_CXX_20:
        return LANGUAGE_CXX;
    case DW_LANG_Mips_Assembler:
        return LANGUAGE_ASSEMBLY;
    default:
        return LANGUAGE_OTHER;
    }
}

static void list_parameters(Dwarf_Die *parent, bool in_pack, struct parameter_list *list)
{
    die_each_child (child, parent) {
        int tag = dwarf_tag(&child);
        list->variadic |= tag == DW_TAG_unspecified_parameters;
        list->cut |= tag == DW_TAG_invalid || list->dies.count == MOST_PARAMETERS;
        if (list->cut)
            return;
        if (tag == DW_TAG_formal_parameter)
            vec_push(&list->dies, child);
        else if (tag == DW_TAG_GNU_formal_parameter_pack && !in_pack)
            list_parameters(&child, true, list);
    }
}

/* The entry in `list` that has the same origin as `parameter`, or NULL. */
static Dwarf_Die *counterpart(Dwarf_Die *parameter, const struct parameter_list *list)
{
    Dwarf_Die wanted, origin;
    if (die_origin(parameter, &wanted))
        vec_each (candidate, &list->dies)
            if (die_origin(candidate, &origin) && origin.addr == wanted.addr)
                return candidate;
    return NULL;
}

/* gcc sometimes leaves the members of a parameter pack out of the abstract entry. */
static bool covers(const struct parameter_list *declared, const struct parameter_list *concrete)
{
    vec_each (die, &concrete->dies)
        if (!counterpart(die, declared))
            return concrete->dies.count < declared->dies.count;
    return true;
}

/* gcc declares these for all variants of a constructor or destructor at once. Only some variants take them. */
static bool is_optional(const struct parameter *parameter)
{
    return parameter->artificial && parameter->name &&
           (equal(parameter->name, "__in_chrg") || equal(parameter->name, "__vtt_parm"));
}

static void read_parameters(struct elf_file *file, struct dwarf_function *function,
                            const struct parameter_list *declared, const struct parameter_list *concrete,
                            struct signature *signature)
{
    struct parameter *parameters = arena_allocate(&file->arena, declared->dies.count * sizeof *parameters);
    signature->parameters = parameters;
    vec_each (die, &declared->dies) {
        struct parameter parameter = {.name = die_string(die, DW_AT_name),
                                      .type = debug_type_of(file, die),
                                      .artificial = die_flag(die, DW_AT_artificial)};
        Dwarf_Die *own = counterpart(die, concrete);
        if (!own && is_optional(&parameter))
            continue;
        if (parameter.type.kind == TYPE_VOID)
            parameter.type = (struct value_type){.kind = TYPE_OTHER, .alignment = 1};
        parameter.type.name = debug_type_name_of(file, die, language_of(function->unit) == LANGUAGE_C);
        /* Compilers disagree on whether such a location is the object's or the hidden pointer's. */
        if (!parameter.type.by_reference)
            parameter.place =
                own ? place_at_entry(file, function, own) : (struct value_place){.kind = PLACE_OPTIMISED_OUT};
        parameters[signature->parameter_count++] = parameter;
    }
}

/* Looks at the names of the function. `visible` is whether other object files can call it. */
static bool is_altered_clone(struct elf_file *file, uint64_t entry, bool *visible)
{
    static const char *const marks[] = {".isra",        ".constprop", ".part",   ".cold",
                                        ".specialized", ".argprom",   ".argelim"};
    const symbol_vec *symbols = elf_symbols(file);
    bool altered = false;
    for (size_t i = vec_lower_bound(symbols, address, entry); i < symbols->count && symbols->items[i].address == entry;
         i++) {
        const char *suffix = clone_suffix(symbols->items[i].name);
        for (size_t mark = 0; suffix && mark < COUNT_OF(marks); mark++)
            altered |= strstr(suffix, marks[mark]) != NULL;
        *visible |= !symbols->items[i].local;
    }
    return altered;
}

static bool follows_abi(struct elf_file *file, struct dwarf_function *function, const struct signature *signature)
{
    enum language language = language_of(function->unit);
    bool visible = false;
    if (language == LANGUAGE_OTHER || is_altered_clone(file, function->entry, &visible) ||
        die_number(&function->die, DW_AT_calling_convention, DW_CC_normal) != DW_CC_normal)
        return false;
    /* clang drops the unused and the constant parameters of a local function, and until version 15 leaves no mark. */
    bool may_drop = !visible && strstr(die_string(&function->unit->body, DW_AT_producer) ?: "", "clang");
    /* A function with no prototype gets a double where it declares a float. */
    bool promotes = language == LANGUAGE_C && !die_flag(&function->die, DW_AT_prototyped);
    for (size_t i = 0; i < signature->parameter_count; i++) {
        const struct parameter *parameter = &signature->parameters[i];
        enum value_place_kind place = parameter->place.kind;
        if (may_drop && (place == PLACE_OPTIMISED_OUT || place == PLACE_CONSTANT || place == PLACE_ADDRESS))
            return false;
        if (promotes && parameter->type.kind == TYPE_FLOAT && parameter->type.size == 4)
            return false;
    }
    return true;
}

/* It describes calls only in code that it has optimised. */
static bool is_optimised_by_clang(struct dwarf_function *function)
{
    return strstr(die_string(&function->unit->body, DW_AT_producer) ?: "", "clang") &&
           (function->unit->version < 4 || die_flag(&function->die, DW_AT_call_all_calls) ||
            die_flag(&function->die, DW_AT_GNU_all_call_sites));
}

/* clang does that to a local function, and leaves no mark. */
static bool may_drop_result(struct elf_file *file, struct dwarf_function *function)
{
    bool visible = false;
    is_altered_clone(file, function->entry, &visible);
    return !visible && is_optimised_by_clang(function);
}

/* With -g1, every function looks as if it took and returned nothing. */
static bool says_nothing(struct dwarf_function *function, const struct signature *signature)
{
    return !function->unit->typed && !signature->parameter_count && signature->result.kind == TYPE_VOID &&
           !die_flag(&function->die, DW_AT_prototyped);
}

static struct signature *read_signature(struct elf_file *file, struct dwarf_function *function)
{
    Dwarf_Die origin;
    if (language_of(function->unit) == LANGUAGE_ASSEMBLY || !die_origin(&function->die, &origin))
        return NULL;
    /* The result's type may be only in a declaration, and that in a missing dwz file. */
    Dwarf_Attribute link;
    if (dwarf_attr(&origin, DW_AT_specification, &link) && !attribute_target(&link, &(Dwarf_Die){0}))
        return NULL;
    AUTO_VEC struct parameter_list declared = {0};
    AUTO_VEC struct parameter_list concrete = {0};
    list_parameters(&origin, false, &declared);
    list_parameters(&function->die, false, &concrete);
    if (declared.cut || concrete.cut)
        return NULL;

    struct signature *signature = arena_allocate(&file->arena, sizeof *signature);
    signature->result = debug_type_of(file, &function->die);
    signature->result.name = debug_type_name_of(file, &function->die, language_of(function->unit) == LANGUAGE_C);
    signature->variadic = declared.variadic || concrete.variadic;
    read_parameters(file, function, covers(&declared, &concrete) ? &declared : &concrete, &concrete, signature);
    signature->follows_abi = follows_abi(file, function, signature);
    signature->may_drop_result = may_drop_result(file, function);
    signature->may_skip_unused = is_optimised_by_clang(function);
    return says_nothing(function, signature) ? NULL : signature;
}

const struct signature *elf_signature_at(struct elf_file *file, uint64_t address)
{
    struct dwarf_function *function = debug_function_at(file, address);
    if (!function || function->entry != address)
        return NULL;
    if (first_use(&function->have_signature))
        function->signature = read_signature(file, function);
    return function->signature;
}
