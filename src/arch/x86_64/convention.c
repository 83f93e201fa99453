/* The System V convention. A value is classified a word at a time, and goes wholly in registers or wholly on the stack.
 */
#include "arch/convention.h"

#include "arch/x86_64/decode.h"
#include "arch/x86_64/machine.h"

enum {
    WORD = 8,
    INTEGER_REGISTERS = 6,
    VECTOR_REGISTERS = 8,
    FLOAT_RESULT = 2, /* its index among the result's words */
};

enum passing {
    PASSING_UNKNOWN,
    PASSING_IN_REGISTERS,
    PASSING_IN_MEMORY,
};

/* A word that holds several scalars has the greatest of their classes. */
enum word_class {
    WORD_UNUSED, /* padding, or the upper half of a vector register */
    WORD_VECTOR,
    WORD_INTEGER,
};

/* What earlier arguments have taken. */
struct taken {
    unsigned integers, vectors;
    uint64_t stack;
};

static bool has_class(const struct value_type *type, enum scalar_class class)
{
    for (size_t i = 0; i < type->scalar_count; i++)
        if (type->scalars[i].class == class)
            return true;
    return false;
}

static enum passing classify(const struct value_type *type, enum word_class classes[2])
{
    classes[0] = type->by_reference ? WORD_INTEGER : WORD_UNUSED;
    classes[1] = WORD_UNUSED;
    if (type->by_reference)
        return PASSING_IN_REGISTERS;
    /* Where a wide vector goes depends on the compiler's flags. */
    if (!type->complete || (type->size > (uint64_t)2 * WORD && has_class(type, SCALAR_VECTOR)))
        return PASSING_UNKNOWN;
    if (type->size > (uint64_t)2 * WORD || type->misaligned || has_class(type, SCALAR_LONG_DOUBLE))
        return PASSING_IN_MEMORY;
    for (const struct scalar *scalar = type->scalars; scalar < type->scalars + type->scalar_count; scalar++) {
        unsigned first = scalar->offset / WORD % 2;
        classes[first] = MAX(classes[first], scalar->class == SCALAR_INTEGER ? WORD_INTEGER : WORD_VECTOR);
        if (scalar->size > WORD && scalar->class == SCALAR_INTEGER)
            classes[1] = WORD_INTEGER;
    }
    return PASSING_IN_REGISTERS;
}

struct operand arch_stack_slot(uint64_t offset)
{
    return (struct operand){OPERAND_STACK, WORD + (int64_t)offset};
}

uint64_t arch_entry_sp(uint64_t cfa)
{
    return cfa - WORD;
}

bool arch_can_read_register(uint64_t number)
{
    return number <= DWARF_R15 || (number >= DWARF_XMM0 && number <= DWARF_XMM15);
}

static struct value_words take_stack(struct taken *taken, const struct value_type *type)
{
    uint64_t size = type->by_reference ? WORD : type->size;
    uint64_t start = ROUND_UP(taken->stack, type->by_reference ? WORD : MAX(type->alignment, WORD));
    taken->stack = start + ROUND_UP(size, WORD);
    return (struct value_words){{arch_stack_slot(start), arch_stack_slot(start + WORD)}, size > WORD ? 2 : 1};
}

static bool take_registers(struct taken *taken, const enum word_class classes[2], struct value_words *place)
{
    struct taken after = *taken;
    struct value_words words = {0};
    for (int i = 0; i < 2; i++) {
        if (classes[i] == WORD_INTEGER)
            words.words[words.count++] = arch_argument(after.integers++);
        else if (classes[i] == WORD_VECTOR)
            words.words[words.count++] = (struct operand){OPERAND_REGISTER, DWARF_XMM0 + after.vectors++};
    }
    if (after.integers > INTEGER_REGISTERS || after.vectors > VECTOR_REGISTERS)
        return false;
    *taken = after;
    *place = words;
    return true;
}

/* False if it is not known whether the caller passes the address for the result. */
static bool take_result_address(struct taken *taken, const struct value_type *result)
{
    enum word_class classes[2];
    enum passing passing = classify(result, classes);
    bool in_x87 = has_class(result, SCALAR_LONG_DOUBLE) && (result->scalar_count == 1 || result->is_complex);
    taken->integers = result->by_reference || (passing == PASSING_IN_MEMORY && !in_x87);
    return passing != PASSING_UNKNOWN;
}

void arch_place_parameters(const struct signature *signature, struct value_words *places)
{
    struct taken taken = {0};
    bool known = take_result_address(&taken, &signature->result);
    for (size_t i = 0; i < signature->parameter_count; i++) {
        const struct value_type *type = &signature->parameters[i].type;
        enum word_class classes[2];
        enum passing passing = classify(type, classes);
        places[i] = (struct value_words){0};
        known &= passing != PASSING_UNKNOWN;
        if (!known || (passing == PASSING_IN_REGISTERS && take_registers(&taken, classes, &places[i])))
            continue;
        /* Before version 18, clang splits a 128-bit integer between the last register and the stack, and misaligns it.
         */
        known = type->size <= WORD || (type->kind != TYPE_SIGNED && type->kind != TYPE_UNSIGNED);
        if (known)
            places[i] = take_stack(&taken, type);
    }
}

struct operand arch_result_word(unsigned index)
{
    static const uint8_t registers[RESULT_WORDS] = {DWARF_RAX, DWARF_RDX, [FLOAT_RESULT] = DWARF_XMM0};
    return (struct operand){OPERAND_REGISTER, registers[index]};
}

int arch_result_index(const struct value_type *type)
{
    enum word_class classes[2];
    if (type->by_reference || classify(type, classes) != PASSING_IN_REGISTERS || type->scalar_count != 1)
        return -1;
    return classes[0] == WORD_INTEGER ? 0 : FLOAT_RESULT;
}

static bool is_part_of(ZydisRegister part, ZydisRegister whole)
{
    return part != ZYDIS_REGISTER_NONE && whole_register(part) == whole;
}

/* Many instructions read their destination only to keep a part of it, or to clear it by combining it with itself. */
static bool computes_with_destination(const struct detail *detail)
{
    static const ZydisMnemonic mnemonics[] = {
        ZYDIS_MNEMONIC_ADD,   ZYDIS_MNEMONIC_SUB,   ZYDIS_MNEMONIC_IMUL,  ZYDIS_MNEMONIC_INC,   ZYDIS_MNEMONIC_DEC,
        ZYDIS_MNEMONIC_NEG,   ZYDIS_MNEMONIC_NOT,   ZYDIS_MNEMONIC_XOR,   ZYDIS_MNEMONIC_SHL,   ZYDIS_MNEMONIC_SHR,
        ZYDIS_MNEMONIC_SAR,   ZYDIS_MNEMONIC_ADDSD, ZYDIS_MNEMONIC_SUBSD, ZYDIS_MNEMONIC_MULSD, ZYDIS_MNEMONIC_DIVSD,
        ZYDIS_MNEMONIC_ADDSS, ZYDIS_MNEMONIC_SUBSS, ZYDIS_MNEMONIC_MULSS, ZYDIS_MNEMONIC_DIVSS};
    const ZydisDecodedOperand *operands = detail->operands;
    if (detail->info.operand_count > 1 && operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
        operands[1].reg.value == operands[0].reg.value)
        return false;
    for (size_t i = 0; i < COUNT_OF(mnemonics); i++)
        if (detail->info.mnemonic == mnemonics[i])
            return true;
    return false;
}

/* Whether the register is the destination, of anything but a plain widening. */
static bool may_be_clearing(const struct detail *detail, ZydisRegister reg)
{
    const ZydisDecodedOperand *operands = detail->operands;
    return operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER && is_part_of(operands[0].reg.value, reg) &&
           (operands[0].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) && detail->info.mnemonic != ZYDIS_MNEMONIC_MOVZX &&
           detail->info.mnemonic != ZYDIS_MNEMONIC_MOVSX && detail->info.mnemonic != ZYDIS_MNEMONIC_MOVSXD &&
           detail->info.mnemonic != ZYDIS_MNEMONIC_CDQE && detail->info.mnemonic != ZYDIS_MNEMONIC_CVTSS2SD;
}

static const ZydisRegister result_registers[RESULT_WORDS] = {ZYDIS_REGISTER_RAX, ZYDIS_REGISTER_RDX,
                                                             ZYDIS_REGISTER_ZMM0};

bool arch_writes_result(const struct instruction *instruction, unsigned index)
{
    struct detail detail;
    decode_detail(instruction, &detail);
    for (const ZydisDecodedOperand *operand = detail.operands; operand < detail.operands + detail.info.operand_count;
         operand++)
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && is_part_of(operand->reg.value, result_registers[index]) &&
            operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            return true;
    return false;
}

enum result_use arch_result_use(const struct instruction *instruction, unsigned index)
{
    struct detail detail;
    decode_detail(instruction, &detail);
    if (instruction->padding || detail.info.mnemonic == ZYDIS_MNEMONIC_PUSH) /* which may only align the stack */
        return RESULT_KEPT;
    ZydisRegister reg = result_registers[index];
    bool read = false, written = false;
    for (const ZydisDecodedOperand *operand = detail.operands; operand < detail.operands + detail.info.operand_count;
         operand++) {
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            (is_part_of(operand->mem.base, reg) || is_part_of(operand->mem.index, reg)))
            return RESULT_READ;
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && is_part_of(operand->reg.value, reg)) {
            read |= operand->actions & ZYDIS_OPERAND_ACTION_READ;
            written |= operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
        }
    }
    if (read && (!may_be_clearing(&detail, reg) || computes_with_destination(&detail)))
        return RESULT_READ;
    return written ? RESULT_LOST : RESULT_KEPT;
}
