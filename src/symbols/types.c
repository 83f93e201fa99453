/* Each type is reduced once and remembered, so shared members cost nothing more. While that is under way it counts as
 * incomplete, which ends the loop of a type that claims to contain itself. */
#include "symbols/types.h"

enum {
    DEEPEST_TYPE = 64,
    MOST_SCALARS = 256,
    MOST_ENUMERATORS = 1 << 16,
    POINTER_SIZE = 8
};
#define LARGEST_TYPE (UINT64_C(1) << 31)

typedef VEC(struct scalar) scalar_vec;

/* A type under construction. */
struct draft {
    struct elf_file *file;
    unsigned depth;
    struct value_type type;
    scalar_vec scalars;
};

static struct value_type reduce(struct elf_file *file, Dwarf_Die *owner, unsigned depth);

static bool is_wrapper(int tag)
{
    return tag == DW_TAG_typedef || tag == DW_TAG_const_type || tag == DW_TAG_volatile_type ||
           tag == DW_TAG_restrict_type || tag == DW_TAG_atomic_type || tag == DW_TAG_immutable_type;
}

int bare_type_of(Dwarf_Die *owner, Dwarf_Die *type)
{
    *type = *owner;
    for (unsigned i = 0; i < DEEPEST_TYPE; i++) {
        Dwarf_Attribute link;
        if (!die_attribute(type, DW_AT_type, &link))
            return 0;
        if (!attribute_target(&link, type))
            break;
        /* A stub stands for a definition in a type unit. */
        if (dwarf_attr(type, DW_AT_signature, &link) && !attribute_target(&link, type))
            break;
        int tag = dwarf_tag(type);
        if (!is_wrapper(tag))
            return tag ?: -1;
    }
    return -1;
}

static void add_scalar(struct draft *draft, uint64_t offset, uint64_t size, enum scalar_class class)
{
    if (draft->type.size > LARGEST_FLATTENED)
        return;
    vec_each (scalar, &draft->scalars)
        if (scalar->offset == offset && scalar->size == size && scalar->class == class)
            return;
    if (!size || size > draft->type.size || offset > draft->type.size - size || draft->scalars.count == MOST_SCALARS)
        draft->type.complete = false;
    else
        vec_push(&draft->scalars, (struct scalar){offset, size, class});
}

static void be_scalar(struct draft *draft, enum type_kind kind, enum scalar_class class)
{
    uint64_t size = draft->type.size;
    if (!size || size > LARGEST_FLATTENED || (size & (size - 1))) {
        draft->type.complete = false;
        return;
    }
    draft->type.kind = kind;
    draft->type.alignment = size;
    add_scalar(draft, 0, size, class);
}

static void be_float(struct draft *draft, const char *name, bool is_complex)
{
    uint64_t size = draft->type.size >> is_complex;
    bool extended = size > 8 && !strstr(name, "128");
    enum scalar_class class = extended ? SCALAR_LONG_DOUBLE : SCALAR_FLOAT;
    if (!is_complex) {
        be_scalar(draft, extended ? TYPE_LONG_DOUBLE : TYPE_FLOAT, class);
        return;
    }
    draft->type.kind = TYPE_AGGREGATE;
    draft->type.is_complex = true;
    draft->type.alignment = size;
    add_scalar(draft, 0, size, class);
    add_scalar(draft, size, size, class);
}

static bool is_plain_char(Dwarf_Die *die)
{
    return equal(die_string(die, DW_AT_name) ?: "", "char") && die_number(die, DW_AT_byte_size, 0) == 1;
}

static void be_base(struct draft *draft, Dwarf_Die *die)
{
    uint64_t encoding = die_number(die, DW_AT_encoding, 0);
    draft->type.is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
    if (encoding == DW_ATE_float || encoding == DW_ATE_complex_float)
        be_float(draft, die_string(die, DW_AT_name) ?: "", encoding == DW_ATE_complex_float);
    else if (encoding == DW_ATE_decimal_float)
        be_scalar(draft, TYPE_OTHER, SCALAR_FLOAT);
    else if (encoding == DW_ATE_boolean)
        be_scalar(draft, TYPE_BOOL, SCALAR_INTEGER);
    else if (is_plain_char(die))
        be_scalar(draft, TYPE_CHAR, SCALAR_INTEGER);
    else if (draft->type.is_signed || encoding == DW_ATE_unsigned || encoding == DW_ATE_unsigned_char ||
             encoding == DW_ATE_UTF)
        be_scalar(draft, draft->type.is_signed ? TYPE_SIGNED : TYPE_UNSIGNED, SCALAR_INTEGER);
    else
        draft->type.complete = false;
}

static void be_pointer(struct draft *draft, Dwarf_Die *die, int tag)
{
    Dwarf_Die target;
    int target_tag = bare_type_of(die, &target);
    enum type_kind kind = TYPE_POINTER;
    if (tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type)
        kind = TYPE_REFERENCE;
    else if (tag == DW_TAG_ptr_to_member_type)
        kind = TYPE_OTHER;
    else if (target_tag == DW_TAG_base_type && is_plain_char(&target))
        kind = TYPE_STRING;
    draft->type.size = POINTER_SIZE;
    be_scalar(draft, kind, SCALAR_INTEGER);
    if (tag == DW_TAG_ptr_to_member_type && target_tag == DW_TAG_subroutine_type) { /* with an adjustment of `this` */
        draft->type.size += POINTER_SIZE;
        add_scalar(draft, POINTER_SIZE, POINTER_SIZE, SCALAR_INTEGER);
    }
}

static void *keep(struct elf_file *file, const void *items, size_t size)
{
    return size ? memcpy(arena_allocate(&file->arena, size), items, size) : NULL;
}

static void be_enum(struct draft *draft, Dwarf_Die *die)
{
    struct value_type *type = &draft->type, underlying = reduce(draft->file, die, draft->depth + 1);
    type->size = type->size ?: underlying.size;
    type->is_signed = underlying.is_signed || die_number(die, DW_AT_encoding, 0) == DW_ATE_signed;
    be_scalar(draft, TYPE_ENUM, SCALAR_INTEGER);
    uint64_t mask = type->size < 8 ? (UINT64_C(1) << 8 * type->size) - 1 : UINT64_MAX;
    AUTO_VEC VEC(struct enumerator) enumerators = {0};
    die_each_child (child, die) {
        const char *name = die_string(&child, DW_AT_name);
        if (dwarf_tag(&child) == DW_TAG_enumerator && name && enumerators.count < MOST_ENUMERATORS)
            vec_push(&enumerators, (struct enumerator){name, die_number(&child, DW_AT_const_value, 0) & mask});
    }
    type->enumerators = keep(draft->file, enumerators.items, enumerators.count * sizeof *enumerators.items);
    type->enumerator_count = enumerators.count;
}

static void inherit(struct draft *draft, const struct value_type *part)
{
    draft->type.alignment = MAX(draft->type.alignment, part->alignment);
    draft->type.complete &= part->complete && part->kind != TYPE_VOID;
    draft->type.by_reference |= part->by_reference;
    draft->type.misaligned |= part->misaligned;
}

static void embed(struct draft *draft, const struct value_type *part, uint64_t offset)
{
    for (size_t i = 0; i < part->scalar_count; i++)
        add_scalar(draft, offset + part->scalars[i].offset, part->scalars[i].size, part->scalars[i].class);
}

/* An array with no bound, as at the end of a structure, has none. */
static uint64_t element_count(Dwarf_Die *array)
{
    uint64_t count = 1;
    die_each_child (dimension, array) {
        uint64_t length =
            die_number(&dimension, DW_AT_count, die_number(&dimension, DW_AT_upper_bound, UINT64_MAX) + 1);
        if (dwarf_tag(&dimension) == DW_TAG_subrange_type)
            count = MIN(count * MIN(length, LARGEST_TYPE), LARGEST_TYPE);
    }
    return count;
}

static void be_array(struct draft *draft, Dwarf_Die *die)
{
    struct value_type element = reduce(draft->file, die, draft->depth + 1);
    uint64_t count = element_count(die);
    draft->type.size = draft->type.size ?: count * element.size;
    if (die_flag(die, DW_AT_GNU_vector)) {
        be_scalar(draft, TYPE_OTHER, SCALAR_VECTOR);
        return;
    }
    draft->type.kind = TYPE_AGGREGATE;
    inherit(draft, &element);
    for (uint64_t i = 0; i < MIN(count, (uint64_t)LARGEST_FLATTENED); i++)
        embed(draft, &element, i * element.size);
}

/* Before DWARF 5, a bit field's offset counts from the high end of a unit of storage. */
static void add_bit_field(struct draft *draft, Dwarf_Die *member, uint64_t offset, uint64_t storage_size)
{
    uint64_t bits = die_number(member, DW_AT_bit_size, 0), first = die_number(member, DW_AT_data_bit_offset, 0);
    if (dwarf_hasattr(member, DW_AT_bit_offset))
        first = 8 * (offset + die_number(member, DW_AT_byte_size, storage_size)) -
                die_number(member, DW_AT_bit_offset, 0) - bits;
    for (uint64_t i = 0; bits && i < (first % 8 + MIN(bits, 128) + 7) / 8; i++)
        add_scalar(draft, first / 8 + i, 1, SCALAR_INTEGER);
}

static void add_member(struct draft *draft, Dwarf_Die *member)
{
    struct value_type part = reduce(draft->file, member, draft->depth + 1);
    bool placed = dwarf_hasattr(member, DW_AT_data_member_location);
    uint64_t offset = placed ? die_number(member, DW_AT_data_member_location, UINT64_MAX) : 0;
    inherit(draft, &part);
    uint64_t asked = die_number(member, DW_AT_alignment, 1);
    draft->type.alignment = MAX(draft->type.alignment, asked);
    if (offset > LARGEST_TYPE) {
        draft->type.complete = false;
    } else if (dwarf_hasattr(member, DW_AT_bit_size)) {
        add_bit_field(draft, member, offset, part.size);
    } else {
        draft->type.misaligned |= offset % part.alignment != 0;
        embed(draft, &part, offset);
    }
}

static void be_record(struct draft *draft, Dwarf_Die *die)
{
    struct value_type *type = &draft->type;
    type->kind = TYPE_AGGREGATE;
    type->complete = dwarf_hasattr(die, DW_AT_byte_size) && !dwarf_hasattr(die, DW_AT_declaration);
    die_each_child (child, die) {
        int tag = dwarf_tag(&child);
        if ((tag == DW_TAG_member || tag == DW_TAG_inheritance) && !dwarf_hasattr(&child, DW_AT_declaration))
            add_member(draft, &child);
        type->by_reference |= die_number(&child, DW_AT_virtuality, DW_VIRTUALITY_none) != DW_VIRTUALITY_none;
        type->complete &= tag != DW_TAG_variant_part;
    }
    if (type->misaligned || type->size % type->alignment)
        type->alignment = 1;
    /* clang says how a class is passed. gcc leaves that to be deduced. */
    uint64_t convention = die_number(die, DW_AT_calling_convention, 0);
    type->by_reference =
        convention ? convention == DW_CC_pass_by_reference : type->by_reference || has_own_copying(die);
    type->complete |= type->by_reference;
}

static void describe(struct draft *draft, Dwarf_Die *die, int tag)
{
    if (tag == DW_TAG_base_type)
        be_base(draft, die);
    else if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type ||
             tag == DW_TAG_ptr_to_member_type ||
             (tag == DW_TAG_unspecified_type && strstr(die_string(die, DW_AT_name) ?: "", "nullptr")))
        be_pointer(draft, die, tag);
    else if (tag == DW_TAG_enumeration_type)
        be_enum(draft, die);
    else if (tag == DW_TAG_array_type)
        be_array(draft, die);
    else if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type)
        be_record(draft, die);
    else
        draft->type.complete = false;
}

static struct value_type reduce(struct elf_file *file, Dwarf_Die *owner, unsigned depth)
{
    static const struct value_type unknown = {.kind = TYPE_OTHER, .alignment = 1};
    Dwarf_Die die;
    int tag = bare_type_of(owner, &die);
    if (!tag)
        return (struct value_type){.kind = TYPE_VOID, .alignment = 1, .complete = true};
    if (tag < 0 || depth > DEEPEST_TYPE)
        return unknown;
    struct map *types = &file->debug_info->types;
    const struct value_type *known = map_pointer(types, (uintptr_t)die.addr);
    if (known)
        return *known;
    map_set_pointer(types, (uintptr_t)die.addr, &unknown);

    struct draft draft = {.file = file, .depth = depth, .type = {.kind = TYPE_OTHER, .alignment = 1, .complete = true}};
    struct value_type *type = &draft.type;
    type->size = die_number(&die, DW_AT_byte_size, 0);
    describe(&draft, &die, tag);
    uint64_t asked = die_number(&die, DW_AT_alignment, 1);
    type->alignment = MAX(type->alignment, asked);
    type->scalars = keep(file, draft.scalars.items, draft.scalars.count * sizeof *draft.scalars.items);
    type->scalar_count = draft.scalars.count;
    vec_free(&draft.scalars);
    if (type->size >= LARGEST_TYPE || type->alignment - 1 >= LARGEST_TYPE || (type->alignment & (type->alignment - 1)))
        return unknown;
    map_set_pointer(types, (uintptr_t)die.addr, keep(file, type, sizeof *type));
    return *type;
}

struct value_type debug_type_of(struct elf_file *file, Dwarf_Die *owner)
{
    return reduce(file, owner, 0);
}
