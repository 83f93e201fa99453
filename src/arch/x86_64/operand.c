/* Calls into the agent, with their operands (see abi/agent.h). Nothing written here changes a register or a flag. */
#include "abi/agent.h"
#include "arch/x86_64/emit.h"
#include "arch/x86_64/machine.h"

enum {
    WORD = 8
};

struct operand arch_argument(unsigned index)
{
    static const uint8_t registers[] = {DWARF_RDI, DWARF_RSI, DWARF_RDX, DWARF_RCX, DWARF_R8, DWARF_R9};
    if (index < COUNT_OF(registers))
        return (struct operand){OPERAND_REGISTER, registers[index]};
    return (struct operand){OPERAND_STACK, WORD * (int64_t)(1 + index - COUNT_OF(registers))};
}

struct operand arch_result(void)
{
    return (struct operand){OPERAND_REGISTER, DWARF_RAX};
}

struct operand arch_return_address(void)
{
    return (struct operand){OPERAND_STACK, 0};
}

struct operand arch_syscall_operand(void)
{
    return (struct operand){OPERAND_REGISTER, DWARF_RAX};
}

struct operand arch_syscall_argument(unsigned index)
{
    return index == 3 ? (struct operand){OPERAND_REGISTER, DWARF_R10} : arch_argument(index);
}

/* lea distance(%rsp), %rsp */
static void move_stack(struct code_writer *code, int32_t distance)
{
    if (distance == (int8_t)distance) {
        EMIT(code, 0x48, 0x8d, 0x64, 0x24, distance);
    } else {
        EMIT(code, 0x48, 0x8d, 0xa4, 0x24);
        emit_32(code, distance);
    }
}

static void push_32(struct code_writer *code, uint32_t value)
{
    EMIT(code, 0x68);
    emit_32(code, value);
}

static void push_constant(struct code_writer *code, int64_t value)
{
    push_32(code, value);
    if (value != (int32_t)value) {
        EMIT(code, 0xc7, 0x44, 0x24, 4); /* movl $UPPER, 4(%rsp) */
        emit_32(code, (uint64_t)value >> 32);
    }
}

/* Between these two, %rax is free, and what it ends with is pushed. */
static void begin_push_through_rax(struct code_writer *code)
{
    EMIT(code, 0x50, 0x50);
}

static void end_push_through_rax(struct code_writer *code)
{
    EMIT(code, 0x48, 0x89, 0x44, 0x24, WORD, 0x58); /* mov %rax, 8(%rsp); pop %rax */
}

static void push_register(struct code_writer *code, int64_t dwarf, int32_t depth)
{
    static const uint8_t numbers[] = {0, 2, 1, 3, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15};
    if (dwarf == DWARF_RSP) {
        begin_push_through_rax(code);
        EMIT(code, 0x48, 0x8d, 0x84, 0x24); /* lea DEPTH(%rsp), %rax */
        emit_32(code, depth + 2 * WORD);
        end_push_through_rax(code);
    } else if (dwarf >= DWARF_RAX && dwarf <= DWARF_R15) {
        EMIT(code, 0x40 | numbers[dwarf] >> 3, 0x50 | (numbers[dwarf] & 7));
    } else if (dwarf >= DWARF_XMM0 && dwarf <= DWARF_XMM15) {
        int number = (int)dwarf - DWARF_XMM0;
        move_stack(code, -WORD);
        EMIT(code, 0x66, 0x40 | (number >> 3) << 2, 0x0f, 0xd6, (number & 7) << 3 | 4, 0x24); /* movq %xmmN, (%rsp) */
    } else {
        push_constant(code, 0);
    }
}

static void push_operand(struct code_writer *code, struct operand operand, const struct instruction *site,
                         int32_t depth)
{
    switch (operand.kind) {
    case OPERAND_CONSTANT:
        push_constant(code, operand.value);
        break;
    case OPERAND_REGISTER:
        push_register(code, operand.value, depth);
        break;
    case OPERAND_STACK:
        EMIT(code, 0xff, 0xb4, 0x24); /* push OFFSET(%rsp) */
        emit_32(code, depth + operand.value);
        break;
    case OPERAND_ADDRESS:
        begin_push_through_rax(code);
        EMIT(code, 0x48, 0x8d, 0x05); /* lea ADDRESS(%rip), %rax */
        emit_distance(code, (struct place){PLACE_MODULE, operand.value});
        end_push_through_rax(code);
        break;
    case OPERAND_SOURCE:
        emit_with_source(code, USE_PUSH, site, depth);
        break;
    }
}

static void call_agent(struct code_writer *code, uint32_t site, uint64_t entry)
{
    push_32(code, site);
    EMIT(code, 0xe8);
    emit_distance(code, (struct place){PLACE_AGENT, entry});
}

void arch_write_probe(struct code_writer *code, const struct handler_call *call, const struct instruction *site)
{
    int32_t depth = RED_ZONE;
    move_stack(code, -depth);
    if (call->handler == HANDLER_MARK) {
        call_agent(code, call->site, AGENT_MARK);
        return;
    }
    for (size_t i = call->operand_count; i-- > 0; depth += WORD)
        push_operand(code, call->operands[i], site, depth);
    push_32(code, handler_word(call->handler, call->operand_count, call->detail));
    call_agent(code, call->site, AGENT_CALL);
    move_stack(code, depth + 2 * WORD);
}
