/* DWARF does not say whether a location holds during the prologue, and often it does not. Unoptimised code gives the
 * slot or the register into which the prologue copies the parameter, and clang gives stack addresses as they are once
 * the frame is built. So a location is believed only where it cannot be such a one:
 *
 *   - a stack slot, if it lies at or above the CFA, in the caller's frame. One that is relative to a register must be
 *     convertible: the unwind table gives one and the same distance from that register to the CFA throughout;
 *   - a register, unless the function saves it, since nothing is passed in those. */
#include "symbols/place.h"

#include "symbols/lists.h"

/* What the unwind table says of one register. */
struct role {
    bool saved;
    bool steady; /* the CFA is this register plus `distance`, whenever it is based on it */
    int64_t distance;
};

static struct role role_of(struct elf_file *file, uint64_t entry, uint64_t reg)
{
    const fde_vec *fdes = elf_fdes(file);
    const struct fde *fde = vec_find_range(fdes, entry);
    struct role role = {0};
    if (!fde || reg >= CFI_COLUMNS)
        return role;
    struct cfi cfi;
    bool varies = false;
    for (cfi_start(&cfi, elf_eh_frame(file), fde); cfi_next_row(&cfi);) {
        role.saved |= cfi.rules.columns[reg].kind == RULE_AT_OFFSET;
        if (cfi.rules.cfa.kind != RULE_REGISTER) {
            varies = true;
        } else if (cfi.rules.cfa.reg == reg) {
            varies |= role.steady && role.distance != cfi.rules.cfa.offset;
            role.steady = true;
            role.distance = cfi.rules.cfa.offset;
        }
    }
    role.steady &= !varies && !cfi.damaged;
    return role;
}

/* Reads an operation that names a register, or leaves the cursor where it is. */
static bool read_register(struct cursor *in, uint64_t *reg)
{
    uint8_t operation = in->left ? *in->at : 0;
    if (operation != DW_OP_regx && (operation < DW_OP_reg0 || operation > DW_OP_reg31))
        return false;
    cursor_skip(in, 1);
    *reg = operation == DW_OP_regx ? cursor_uleb(in) : (uint64_t)operation - DW_OP_reg0;
    return true;
}

static struct value_place above_cfa(uint64_t offset)
{
    return offset <= INT32_MAX ? (struct value_place){PLACE_STACK, offset} : (struct value_place){0};
}

static struct value_place from_register(struct elf_file *file, uint64_t entry, uint64_t reg, uint64_t offset)
{
    struct role role = role_of(file, entry, reg);
    return role.steady ? above_cfa(offset - role.distance) : (struct value_place){0};
}

static struct value_place from_frame_base(struct elf_file *file, struct dwarf_function *function, uint64_t offset)
{
    Dwarf_Attribute attribute;
    Dwarf_Block block;
    if (dwarf_formblock(dwarf_attr(&function->die, DW_AT_frame_base, &attribute), &block) != 0)
        return (struct value_place){0};
    if (block.length == 1 && block.data[0] == DW_OP_call_frame_cfa)
        return above_cfa(offset);
    struct cursor base = cursor_over((struct bytes){block.data, block.length}, 0);
    uint64_t reg;
    return read_register(&base, &reg) && !base.left ? from_register(file, function->entry, reg, offset)
                                                    : (struct value_place){0};
}

/* Reads an operation that pushes a value, and gives the place that the value itself has. */
static struct value_place read_value(const struct unit *unit, struct cursor *in)
{
    uint8_t operation = cursor_unsigned(in, 1);
    if (operation >= DW_OP_lit0 && operation <= DW_OP_lit31)
        return (struct value_place){PLACE_CONSTANT, operation - DW_OP_lit0};
    if (operation >= DW_OP_const1u && operation <= DW_OP_const8s) { /* unsigned and signed in turn, by size */
        size_t size = (size_t)1 << (operation - DW_OP_const1u) / 2;
        bool is_signed = (operation - DW_OP_const1u) % 2;
        return (struct value_place){PLACE_CONSTANT,
                                    is_signed ? (uint64_t)cursor_signed(in, size) : cursor_unsigned(in, size)};
    }
    if (operation == DW_OP_constu || operation == DW_OP_consts)
        return (struct value_place){PLACE_CONSTANT, cursor_leb(in, operation == DW_OP_consts)};
    if (operation == DW_OP_addr)
        return (struct value_place){PLACE_ADDRESS, cursor_unsigned(in, 8)};
    if (operation == DW_OP_addrx || operation == DW_OP_GNU_addr_index)
        return (struct value_place){PLACE_ADDRESS, debug_indexed_address(unit, cursor_uleb(in))};
    if (operation == DW_OP_GNU_parameter_ref && cursor_skip(in, 4))
        return (struct value_place){.kind = PLACE_OPTIMISED_OUT};
    if (operation == DW_OP_entry_value || operation == DW_OP_GNU_entry_value) {
        struct cursor inner = cursor_take(in, cursor_uleb(in));
        uint64_t reg;
        if (read_register(&inner, &reg) && !inner.left && !inner.bad)
            return (struct value_place){PLACE_REGISTER, reg};
    }
    return (struct value_place){0};
}

static struct value_place from_bytes(struct cursor bytes)
{
    bool fits = bytes.left >= 1 && bytes.left <= 8;
    return fits ? (struct value_place){PLACE_CONSTANT, cursor_unsigned(&bytes, bytes.left)} : (struct value_place){0};
}

static struct value_place read_place(struct elf_file *file, struct dwarf_function *function, struct cursor *in)
{
    uint64_t reg;
    if (!in->left)
        return (struct value_place){.kind = PLACE_OPTIMISED_OUT};
    if (read_register(in, &reg))
        return role_of(file, function->entry, reg).saved ? (struct value_place){0}
                                                         : (struct value_place){PLACE_REGISTER, reg};
    uint8_t operation = *in->at;
    if (operation == DW_OP_fbreg && cursor_skip(in, 1))
        return from_frame_base(file, function, cursor_sleb(in));
    if (operation >= DW_OP_breg0 && operation <= DW_OP_breg31 && cursor_skip(in, 1))
        return from_register(file, function->entry, operation - DW_OP_breg0, cursor_sleb(in));
    if (operation == DW_OP_implicit_value && cursor_skip(in, 1))
        return from_bytes(cursor_take(in, cursor_uleb(in)));
    struct value_place place = read_value(function->unit, in);
    return cursor_unsigned(in, 1) == DW_OP_stack_value ? place : (struct value_place){0};
}

static struct value_place from_constant(Dwarf_Attribute *attribute)
{
    Dwarf_Word number;
    Dwarf_Block block;
    if (dwarf_formudata(attribute, &number) == 0)
        return (struct value_place){PLACE_CONSTANT, number};
    if (dwarf_formblock(attribute, &block) == 0)
        return from_bytes(cursor_over((struct bytes){block.data, block.length}, 0));
    return (struct value_place){0};
}

struct value_place place_at_entry(struct elf_file *file, struct dwarf_function *function, Dwarf_Die *parameter)
{
    Dwarf_Attribute attribute;
    if (dwarf_attr(parameter, DW_AT_const_value, &attribute))
        return from_constant(&attribute);
    if (!dwarf_attr(parameter, DW_AT_location, &attribute))
        return (struct value_place){.kind = PLACE_OPTIMISED_OUT};
    Dwarf_Block block;
    struct bytes expression;
    if (dwarf_formblock(&attribute, &block) == 0)
        expression = (struct bytes){block.data, block.length};
    else if (!debug_location_at(file, function->unit, &attribute, function->entry, &expression))
        return (struct value_place){0};
    struct cursor in = cursor_over(expression, 0);
    struct value_place place = read_place(file, function, &in);
    return in.bad || in.left ? (struct value_place){0} : place;
}
