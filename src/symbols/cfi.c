/* The call-frame interpreter. Instructions have no jumps, so time is linear in their size. Arithmetic on their
 * operands is unsigned, and may wrap. */
#include "symbols/cfi.h"

#include <dwarf.h>

enum {
    HIGH_OPCODE = 0xc0,
    LOW_OPERAND = 0x3f
};

static int64_t scaled(const struct cfi *cfi, uint64_t factor)
{
    return (int64_t)(factor * (uint64_t)cfi->cie.data_alignment);
}

static uint32_t read_register(struct cursor *in)
{
    uint64_t number = cursor_uleb(in);
    return number > UINT16_MAX ? cursor_fail(in) : number;
}

static struct bytes read_expression(struct cursor *in)
{
    struct cursor block = cursor_take(in, cursor_uleb(in));
    return (struct bytes){block.at, block.left};
}

static struct cfi_rule initial_rule(const struct cfi *cfi, uint32_t column)
{
    return column < CFI_COLUMNS ? cfi->initial.columns[column] : (struct cfi_rule){0};
}

/* What follows the register in an instruction that sets its rule. */
static struct cfi_rule read_rule(struct cfi *cfi, uint8_t opcode, uint32_t column)
{
    struct cursor *in = &cfi->instructions;
    switch (opcode) {
    case DW_CFA_offset:
    case DW_CFA_offset_extended:
        return (struct cfi_rule){.kind = RULE_AT_OFFSET, .offset = scaled(cfi, cursor_uleb(in))};
    case DW_CFA_offset_extended_sf:
        return (struct cfi_rule){.kind = RULE_AT_OFFSET, .offset = scaled(cfi, cursor_sleb(in))};
    case DW_CFA_GNU_negative_offset_extended:
        return (struct cfi_rule){.kind = RULE_AT_OFFSET, .offset = scaled(cfi, -cursor_uleb(in))};
    case DW_CFA_val_offset:
        return (struct cfi_rule){.kind = RULE_IS_OFFSET, .offset = scaled(cfi, cursor_uleb(in))};
    case DW_CFA_val_offset_sf:
        return (struct cfi_rule){.kind = RULE_IS_OFFSET, .offset = scaled(cfi, cursor_sleb(in))};
    case DW_CFA_restore:
    case DW_CFA_restore_extended:
        return initial_rule(cfi, column);
    case DW_CFA_undefined:
        return (struct cfi_rule){.kind = RULE_UNDEFINED};
    case DW_CFA_same_value:
        return (struct cfi_rule){.kind = RULE_SAME};
    case DW_CFA_register:
        return (struct cfi_rule){.kind = RULE_REGISTER, .reg = read_register(in)};
    case DW_CFA_expression:
        return (struct cfi_rule){.kind = RULE_AT_EXPRESSION, .expression = read_expression(in)};
    case DW_CFA_val_expression:
        return (struct cfi_rule){.kind = RULE_IS_EXPRESSION, .expression = read_expression(in)};
    default:
        cursor_fail(in);
        return (struct cfi_rule){0};
    }
}

static void set_column(struct cfi *cfi, uint8_t opcode, uint32_t column)
{
    struct cfi_rule rule = read_rule(cfi, opcode, column);
    if (column < CFI_COLUMNS)
        cfi->rules.columns[column] = rule;
}

/* An expression leaves the register and the offset in place: hand-written code goes back to them by naming only the
 * register, and libgcc's unwinder allows that. */
static bool set_cfa(struct cfi *cfi, uint8_t opcode)
{
    struct cursor *in = &cfi->instructions;
    struct cfi_rule *cfa = &cfi->rules.cfa;
    bool names_register = opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_sf || opcode == DW_CFA_def_cfa_register;
    if (names_register) {
        cfa->kind = RULE_REGISTER;
        cfa->reg = read_register(in);
    }
    if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_offset) {
        cfa->offset = (int64_t)cursor_uleb(in);
    } else if (opcode == DW_CFA_def_cfa_sf || opcode == DW_CFA_def_cfa_offset_sf) {
        cfa->offset = scaled(cfi, cursor_sleb(in));
    } else if (opcode == DW_CFA_def_cfa_expression) {
        cfa->kind = RULE_IS_EXPRESSION;
        cfa->expression = read_expression(in);
    } else {
        return names_register;
    }
    return true;
}

static void change_rules(struct cfi *cfi, uint8_t opcode)
{
    struct cursor *in = &cfi->instructions;
    if (opcode & HIGH_OPCODE)
        set_column(cfi, opcode & HIGH_OPCODE, opcode & LOW_OPERAND);
    else if (opcode == DW_CFA_GNU_args_size)
        cursor_uleb(in);
    else if (opcode == DW_CFA_remember_state && cfi->depth < CFI_REMEMBERED)
        cfi->remembered[cfi->depth++] = cfi->rules;
    else if (opcode == DW_CFA_restore_state && cfi->depth)
        cfi->rules = cfi->remembered[--cfi->depth];
    else if (opcode != DW_CFA_nop && !set_cfa(cfi, opcode))
        set_column(cfi, opcode, read_register(in));
}

/* Runs one instruction, and returns by how many bytes of code it advances. */
static uint64_t step(struct cfi *cfi)
{
    struct cursor *in = &cfi->instructions;
    uint8_t opcode = cursor_unsigned(in, 1);
    if ((opcode & HIGH_OPCODE) == DW_CFA_advance_loc)
        return (opcode & LOW_OPERAND) * cfi->cie.code_alignment;
    if (opcode >= DW_CFA_advance_loc1 && opcode <= DW_CFA_advance_loc4)
        return cursor_unsigned(in, (size_t)1 << (opcode - DW_CFA_advance_loc1)) * cfi->cie.code_alignment;
    if (opcode == DW_CFA_set_loc) {
        uint64_t address = read_encoded(in, cfi->cie.address_encoding);
        return address < cfi->start ? cursor_fail(in) : address - cfi->start;
    }
    change_rules(cfi, opcode);
    return 0;
}

void cfi_start(struct cfi *cfi, const struct eh_frame *frame, const struct fde *fde)
{
    cfi->start = cfi->end = fde->start;
    cfi->limit = fde->end;
    cfi->depth = 0;
    cfi->rules = cfi->initial = (struct cfi_rules){0};
    struct cursor own;
    cfi->damaged = !eh_frame_program(frame, fde, &cfi->cie, &own);
    if (cfi->damaged)
        return;
    for (cfi->instructions = cfi->cie.instructions; cfi->instructions.left;)
        if (step(cfi))
            cursor_fail(&cfi->instructions);
    cfi->damaged = cfi->instructions.bad;
    cfi->initial = cfi->rules;
    cfi->instructions = own;
}

bool cfi_next_row(struct cfi *cfi)
{
    if (cfi->damaged || cfi->end == cfi->limit)
        return false;
    cfi->start = cfi->end;
    uint64_t advance = 0;
    while (!advance && cfi->instructions.left)
        advance = step(cfi);
    cfi->damaged = cfi->instructions.bad;
    if (!cfi->damaged)
        cfi->end = advance && advance < cfi->limit - cfi->start ? cfi->start + advance : cfi->limit;
    return !cfi->damaged;
}
