/* Recognises what a few instructions do together, by following registers backwards through straight-line code. */
#include "arch/x86_64/decode.h"
#include "arch/x86_64/machine.h"

enum {
    LOOK_BACK = 48,
    NEARBY = 20
};

/* The instruction that gave a register its value. */
struct definition {
    size_t at;
    struct detail detail;
};

static bool writes(const struct detail *detail, ZydisRegister reg)
{
    for (const ZydisDecodedOperand *operand = detail->operands; operand < detail->operands + detail->info.operand_count;
         operand++)
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
            whole_register(operand->reg.value) == reg)
            return true;
    return false;
}

static bool is_register(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER;
}

static bool is_memory(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY;
}

static bool survives_calls(ZydisRegister reg)
{
    return reg == ZYDIS_REGISTER_RBX || reg == ZYDIS_REGISTER_RBP ||
           (reg >= ZYDIS_REGISTER_R12 && reg <= ZYDIS_REGISTER_R15);
}

/* Looks before `code->items[at]`, through plain copies from other registers. */
static bool find_definition(const instruction_vec *code, size_t at, ZydisRegister reg, struct definition *found)
{
    reg = whole_register(reg);
    for (size_t i = at; i-- > 0 && at - i <= LOOK_BACK;) {
        const struct instruction *instruction = &code->items[i];
        bool clobbers = instruction_calls(instruction)
                            ? !survives_calls(reg)
                            : instruction->kind == INSTRUCTION_SYSCALL && reg == ZYDIS_REGISTER_RAX;
        if (instruction_ends_flow(instruction) || clobbers)
            return false;
        decode_detail(instruction, &found->detail);
        if (!writes(&found->detail, reg))
            continue;
        found->at = i;
        if (found->detail.info.mnemonic != ZYDIS_MNEMONIC_MOV || !is_register(&found->detail.operands[1]))
            return true;
        reg = whole_register(found->detail.operands[1].reg.value);
    }
    return false;
}

static uint64_t address_in(const instruction_vec *code, size_t at, ZydisRegister reg)
{
    struct definition definition;
    bool found = reg != ZYDIS_REGISTER_NONE && find_definition(code, at, reg, &definition);
    return found && code->items[definition.at].reference_kind == REFERENCE_ADDRESS
               ? code->items[definition.at].reference
               : 0;
}

/* The start of the array that a memory operand indexes, or 0. */
static uint64_t array_of(const instruction_vec *code, size_t at, const ZydisDecodedOperandMem *memory)
{
    if (memory->index == ZYDIS_REGISTER_NONE)
        return 0;
    if (memory->base == ZYDIS_REGISTER_NONE)
        return memory->disp.value;
    uint64_t base = address_in(code, at, memory->base);
    if (!base && memory->scale == 1)
        base = address_in(code, at, memory->index);
    return base ? base + memory->disp.value : 0;
}

/* Whether the register holds a 32-bit number from memory, with its sign extended. */
static bool holds_table_entry(const instruction_vec *code, size_t at, ZydisRegister reg, uint64_t *table)
{
    struct definition load;
    if (reg == ZYDIS_REGISTER_NONE || !find_definition(code, at, reg, &load))
        return false;
    ZydisMnemonic mnemonic = load.detail.info.mnemonic;
    if (mnemonic != ZYDIS_MNEMONIC_MOVSXD && mnemonic != ZYDIS_MNEMONIC_CDQE)
        return false;
    if (is_register(&load.detail.operands[1]) &&
        (!find_definition(code, load.at, load.detail.operands[1].reg.value, &load) ||
         load.detail.info.mnemonic != ZYDIS_MNEMONIC_MOV))
        return false;
    if (!is_memory(&load.detail.operands[1]))
        return false;
    *table = array_of(code, load.at, &load.detail.operands[1].mem);
    return true;
}

static struct jump_origin origin_of_sum(const instruction_vec *code, size_t at, ZydisRegister a, ZydisRegister b)
{
    struct jump_origin origin = {JUMP_TABLE, 0};
    if (!holds_table_entry(code, at, a, &origin.table) && !holds_table_entry(code, at, b, &origin.table))
        origin.shape = JUMP_COMPUTED;
    return origin;
}

static struct jump_origin origin_of_definition(const instruction_vec *code, const struct definition *definition)
{
    const ZydisDecodedOperand *to = &definition->detail.operands[0], *from = &definition->detail.operands[1];
    switch (definition->detail.info.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        return (struct jump_origin){JUMP_POINTER, is_memory(from) ? array_of(code, definition->at, &from->mem) : 0};
    case ZYDIS_MNEMONIC_ADD:
        return origin_of_sum(code, definition->at, to->reg.value,
                             is_register(from) ? from->reg.value : ZYDIS_REGISTER_NONE);
    case ZYDIS_MNEMONIC_LEA:
        if (from->mem.base == ZYDIS_REGISTER_RIP)
            return (struct jump_origin){JUMP_POINTER, 0};
        if (from->mem.index == ZYDIS_REGISTER_NONE ? from->mem.disp.value
                                                   : from->mem.scale == 1 && !from->mem.disp.value)
            return origin_of_sum(code, definition->at, from->mem.base, from->mem.index);
        return (struct jump_origin){JUMP_COMPUTED, 0};
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_ADC:
    case ZYDIS_MNEMONIC_SBB:
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
    case ZYDIS_MNEMONIC_NEG:
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_SHL:
    case ZYDIS_MNEMONIC_IMUL:
    case ZYDIS_MNEMONIC_XADD:
        return (struct jump_origin){JUMP_COMPUTED, 0};
    default: /* a pop, a conditional move, or the unscrambling of a stored pointer */
        return (struct jump_origin){JUMP_POINTER, 0};
    }
}

struct jump_origin arch_jump_origin(const instruction_vec *code, size_t at)
{
    struct detail jump;
    decode_detail(&code->items[at], &jump);
    if (is_memory(&jump.operands[0]))
        return (struct jump_origin){JUMP_POINTER, array_of(code, at, &jump.operands[0].mem)};
    struct definition definition;
    if (!find_definition(code, at, jump.operands[0].reg.value, &definition))
        return (struct jump_origin){JUMP_POINTER, 0};
    return origin_of_definition(code, &definition);
}

long arch_constant_syscall(const instruction_vec *code, size_t at)
{
    struct definition definition;
    if (!find_definition(code, at, ZYDIS_REGISTER_RAX, &definition))
        return -1;
    const ZydisDecodedOperand *to = &definition.detail.operands[0], *from = &definition.detail.operands[1];
    if (definition.detail.info.mnemonic == ZYDIS_MNEMONIC_MOV && from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return from->imm.value.u < 4096 ? (long)from->imm.value.u : -1;
    bool clears =
        definition.detail.info.mnemonic == ZYDIS_MNEMONIC_XOR && is_register(from) && from->reg.value == to->reg.value;
    return clears ? 0 : -1;
}

static bool is_frame_register(ZydisRegister reg)
{
    return reg == ZYDIS_REGISTER_RSP || reg == ZYDIS_REGISTER_RBP;
}

/* Whether the stack pointer, or an address near it, is kept somewhere other than in the function's own frame: in
 * memory, or, as Boost's contexts have it, in a register just before the load. */
static bool saves_stack_pointer(const instruction_vec *code, size_t at)
{
    ZydisRegister copy = ZYDIS_REGISTER_RSP;
    for (size_t i = at - MIN(at, LOOK_BACK); i < at; i++) {
        struct detail detail;
        decode_detail(&code->items[i], &detail);
        const ZydisDecodedOperand *to = &detail.operands[0], *from = &detail.operands[1];
        bool moves = detail.info.mnemonic == ZYDIS_MNEMONIC_MOV && is_register(from);
        bool from_stack = moves && from->reg.value == ZYDIS_REGISTER_RSP;
        if (moves && is_memory(to) && !is_frame_register(to->mem.base) && (from_stack || from->reg.value == copy))
            return true;
        if (from_stack && is_register(to) && i + 1 == at)
            return true;
        if (is_register(to) &&
            (from_stack || (detail.info.mnemonic == ZYDIS_MNEMONIC_LEA && from->mem.base == ZYDIS_REGISTER_RSP)))
            copy = to->reg.value;
        else if (instruction_ends_flow(&code->items[i]) || instruction_calls(&code->items[i]) || writes(&detail, copy))
            copy = ZYDIS_REGISTER_RSP;
    }
    return false;
}

static bool jumps_away_soon(const instruction_vec *code, size_t at)
{
    for (size_t i = at + 1; i < code->count && i <= at + NEARBY; i++)
        if (code->items[i].kind != INSTRUCTION_PLAIN)
            return code->items[i].kind == INSTRUCTION_JUMP_INDIRECT;
    return false;
}

/* Compilers also load the stack pointer, to free an array of variable size: from the frame, or from a register in a
 * function that has a frame pointer. */
static bool has_frame_pointer(const instruction_vec *code)
{
    static const uint8_t set_frame_pointer[] = {0x48, 0x89, 0xe5};
    for (size_t i = 0; i < code->count && i < LOOK_BACK; i++)
        if (code->items[i].length == sizeof set_frame_pointer &&
            !memcmp(code->items[i].bytes, set_frame_pointer, sizeof set_frame_pointer))
            return true;
    return false;
}

enum stack_move arch_stack_move(const instruction_vec *code, size_t at)
{
    struct detail load;
    decode_detail(&code->items[at], &load);
    const ZydisDecodedOperand *from = &load.operands[1];
    if (is_register(from) && from->reg.value == ZYDIS_REGISTER_RBP)
        return STACK_STAYS;
    bool from_elsewhere = is_memory(from) && !is_frame_register(from->mem.base);
    bool jumps = jumps_away_soon(code, at);
    if (!from_elsewhere && has_frame_pointer(code))
        return jumps ? STACK_UNWINDS : STACK_STAYS;
    if (saves_stack_pointer(code, at))
        return STACK_SWITCHES;
    return jumps || from_elsewhere ? STACK_UNWINDS : STACK_STAYS;
}

bool arch_frame_is_empty(unsigned cfa_register, int64_t cfa_offset)
{
    return cfa_register == DWARF_RSP && cfa_offset == 8;
}
