/* Jumps and moved instructions. An instruction is moved by copying its bytes and mending one field, never by encoding
 * it again, so that nothing else about it can change. */
#include "arch/x86_64/emit.h"

#include "arch/x86_64/decode.h"

enum {
    JUMP = 0xe9,
    SHORT_JUMP = 0xeb
};

void arch_encode_jump(uint8_t bytes[ARCH_JUMP_SIZE], uint64_t from, uint64_t to)
{
    uint32_t distance = to - (from + ARCH_JUMP_SIZE);
    bytes[0] = JUMP;
    memcpy(bytes + 1, &distance, sizeof distance);
}

void arch_encode_short_jump(uint8_t bytes[ARCH_SHORT_JUMP_SIZE], uint64_t from, uint64_t to)
{
    bytes[0] = SHORT_JUMP;
    bytes[1] = to - (from + ARCH_SHORT_JUMP_SIZE);
}

void emit_32(struct code_writer *code, uint32_t value)
{
    vec_append(&code->bytes, &value, sizeof value);
}

void emit_distance(struct code_writer *code, struct place to)
{
    vec_push(&code->fixups, (struct fixup){code->bytes.count, code->bytes.count + sizeof(uint32_t), to});
    emit_32(code, 0);
}

void arch_write_jump(struct code_writer *code, struct place to)
{
    EMIT(code, JUMP);
    emit_distance(code, to);
}

void arch_write_return(struct code_writer *code)
{
    EMIT(code, 0xc3);
}

/* Memory through the stack pointer always has a SIB byte. It is written again with a 32-bit displacement. */
static void emit_memory_operand(struct code_writer *code, enum operand_use use, const struct instruction *instruction,
                                const ZydisDecodedInstruction *info, int32_t depth)
{
    bool has_sib = info->attributes & ZYDIS_ATTRIB_HAS_SIB;
    bool from_stack = has_sib && info->raw.sib.base == 4 && !info->raw.rex.B;
    EMIT(code, (from_stack ? 2 : info->raw.modrm.mod) << 6 | use << 3 | info->raw.modrm.rm);
    if (has_sib)
        EMIT(code, instruction->bytes[info->raw.sib.offset]);
    if (from_stack)
        emit_32(code, info->raw.disp.value + depth);
    else if (instruction->reference_kind == REFERENCE_MEMORY)
        emit_distance(code, (struct place){PLACE_MODULE, instruction->reference});
    else
        vec_append(&code->bytes, instruction->bytes + info->raw.disp.offset, info->raw.disp.size / 8);
}

void emit_with_source(struct code_writer *code, enum operand_use use, const struct instruction *instruction,
                      int32_t depth)
{
    enum {
        REX = 0x40,
        MOVE_FROM_REG_FIELD = 0x89,
        REGISTER_FORM = 0xc0
    };
    struct detail detail;
    decode_detail(instruction, &detail);
    const ZydisDecodedInstruction *info = &detail.info;
    if (info->opcode == MOVE_FROM_REG_FIELD) {
        EMIT(code, REX | info->raw.rex.R, 0xff, REGISTER_FORM | use << 3 | info->raw.modrm.reg);
        return;
    }
    for (unsigned i = 0; i < info->raw.prefix_count; i++) {
        uint8_t prefix = info->raw.prefixes[i].value;
        if (prefix == 0x64 || prefix == 0x65 || prefix == 0x67) /* fs, gs, and the size of addresses */
            EMIT(code, prefix);
    }
    EMIT(code, REX | info->raw.rex.X << 1 | info->raw.rex.B, 0xff);
    emit_memory_operand(code, use, instruction, info, depth);
}

/* The old return address goes on the stack, so the callee and every unwinder see what they would have seen. It gets
 * there by a real call, which keeps the processor's own stack of return addresses in step. */
static void emit_call(struct code_writer *code, const struct instruction *call, struct place target)
{
    EMIT(code, 0xe8, 1, 0, 0, 0, 0xcc); /* call over an int3 */
    EMIT(code, 0x50, 0x48, 0x8d, 0x05); /* push %rax; lea RETURN(%rip), %rax */
    emit_distance(code, (struct place){PLACE_MODULE, instruction_end(call)});
    EMIT(code, 0x48, 0x89, 0x44, 0x24, 8, 0x58); /* mov %rax, 8(%rsp); pop %rax */
    if (call->kind == INSTRUCTION_CALL)
        arch_write_jump(code, target);
    else
        emit_with_source(code, USE_JUMP, call, sizeof(uint64_t));
}

/* The condition of a jcc, or -1 for jrcxz and the loops, which have only a short form. */
static int condition_of(const struct instruction *branch)
{
    const uint8_t *opcode = branch->bytes + branch->length - 2;
    if (branch->length >= 6 && opcode[-4] == 0x0f && (opcode[-3] & 0xf0) == 0x80)
        return opcode[-3] & 0xf;
    return (*opcode & 0xf0) == 0x70 ? *opcode & 0xf : -1;
}

static void emit_branch(struct code_writer *code, int condition, struct place target)
{
    EMIT(code, 0x0f, 0x80 | condition);
    emit_distance(code, target);
}

static void emit_short_branch(struct code_writer *code, const struct instruction *branch, uint8_t distance)
{
    vec_append(&code->bytes, branch->bytes, branch->length - 1);
    EMIT(code, distance);
}

void arch_write_fork(struct code_writer *code, const struct instruction *branch, struct place not_taken)
{
    if (condition_of(branch) >= 0) {
        emit_branch(code, condition_of(branch) ^ 1, not_taken);
    } else {
        emit_short_branch(code, branch, ARCH_JUMP_SIZE);
        arch_write_jump(code, not_taken);
    }
}

static void emit_copy(struct code_writer *code, const struct instruction *instruction)
{
    size_t start = code->bytes.count;
    vec_append(&code->bytes, instruction->bytes, instruction->length);
    if (instruction->reference_kind == REFERENCE_ADDRESS || instruction->reference_kind == REFERENCE_MEMORY)
        vec_push(&code->fixups, (struct fixup){start + pc_displacement_offset(instruction),
                                               code->bytes.count,
                                               {PLACE_MODULE, instruction->reference}});
}

void arch_write_moved(struct code_writer *code, const struct instruction *instruction, struct place target)
{
    if (instruction_calls(instruction)) {
        emit_call(code, instruction, target);
    } else if (instruction->kind == INSTRUCTION_JUMP) {
        arch_write_jump(code, target);
    } else if (instruction->kind != INSTRUCTION_BRANCH) {
        emit_copy(code, instruction);
    } else if (condition_of(instruction) >= 0) {
        emit_branch(code, condition_of(instruction), target);
    } else {
        emit_short_branch(code, instruction, ARCH_SHORT_JUMP_SIZE);
        EMIT(code, SHORT_JUMP, ARCH_JUMP_SIZE);
        arch_write_jump(code, target);
    }
}

bool arch_link(const struct code_writer *code, struct link_addresses addresses, uint8_t *copy)
{
    vec_each (fixup, &code->fixups) {
        uint64_t to = fixup->to.kind == PLACE_MODULE  ? addresses.bias + fixup->to.value
                      : fixup->to.kind == PLACE_AGENT ? addresses.agent + fixup->to.value
                                                      : addresses.code + code->labels.items[fixup->to.value];
        int64_t distance = (int64_t)(to - (addresses.code + fixup->from));
        int32_t field = (int32_t)distance;
        if (field != distance)
            return false;
        memcpy(copy + fixup->at, &field, sizeof field);
    }
    return true;
}
