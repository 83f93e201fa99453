#include "arch/sampling.h"

#include <asm/perf_regs.h>
#include <sys/user.h>

#include "arch/x86_64/decode.h"
#include "arch/x86_64/machine.h"

#define AT(name) (offsetof(struct user_regs_struct, name) / 8)

void arch_walk_from_registers(const struct registers *registers, struct walk *walk)
{
    static const uint8_t places[UNWIND_REGISTERS] = {AT(rax), AT(rdx), AT(rcx), AT(rbx), AT(rsi), AT(rdi),
                                                     AT(rbp), AT(rsp), AT(r8),  AT(r9),  AT(r10), AT(r11),
                                                     AT(r12), AT(r13), AT(r14), AT(r15), AT(rip)};
    *walk = (struct walk){0};
    for (unsigned number = 0; number < UNWIND_REGISTERS; number++)
        walk_set(walk, number, registers->words[places[number]]);
}

bool arch_may_have_faulted(const struct registers *registers)
{
    enum {
        RESUME_FLAG = 1 << 16 /* the instruction at the pc has been started, and will run again */
    };
    return registers->words[AT(eflags)] & RESUME_FLAG;
}

uint64_t arch_perf_register_mask(void)
{
    return ((UINT64_C(1) << (PERF_REG_X86_IP + 1)) - 1) | UINT64_C(0xff) << PERF_REG_X86_R8;
}

void arch_walk_from_perf(const uint64_t words[ARCH_PERF_REGISTERS], struct walk *walk)
{
    static const uint8_t first[] = {DWARF_RAX, DWARF_RBX, DWARF_RCX, DWARF_RDX, DWARF_RSI,
                                    DWARF_RDI, DWARF_RBP, DWARF_RSP, UNWIND_PC};
    *walk = (struct walk){0};
    for (unsigned i = 0; i < ARCH_PERF_REGISTERS; i++)
        walk_set(walk, i < sizeof first ? first[i] : DWARF_R8 + i - sizeof first, words[i]);
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister wanted)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == wanted;
}

/* By how much the instruction lowers the stack pointer, if that is a constant. */
static int64_t stack_growth(const struct detail *detail)
{
    const ZydisDecodedOperand *operands = detail->operands;
    if (detail->info.mnemonic == ZYDIS_MNEMONIC_PUSH)
        return 8;
    if (!is_register(&operands[0], ZYDIS_REGISTER_RSP) || operands[1].type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return 0;
    if (detail->info.mnemonic == ZYDIS_MNEMONIC_SUB)
        return operands[1].imm.value.s;
    return detail->info.mnemonic == ZYDIS_MNEMONIC_ADD ? -operands[1].imm.value.s : 0;
}

uint64_t arch_frame_extent(const uint8_t *bytes, size_t size)
{
    struct instruction instruction;
    bool framed = false;
    int64_t extent = 0;
    for (size_t at = 0; at < size && arch_decode(bytes + at, size - at, at, &instruction); at += instruction.length) {
        if (framed && instruction.kind != INSTRUCTION_PLAIN)
            break;
        struct detail detail = {0};
        decode_detail(&instruction, &detail);
        if (framed)
            extent += stack_growth(&detail);
        framed |= detail.info.mnemonic == ZYDIS_MNEMONIC_MOV && is_register(&detail.operands[0], ZYDIS_REGISTER_RBP) &&
                  is_register(&detail.operands[1], ZYDIS_REGISTER_RSP);
    }
    return MAX(extent, 0);
}

uint64_t arch_prologue_depth(const uint8_t *bytes, size_t size)
{
    struct instruction instruction;
    uint64_t depth = 0;
    for (size_t at = 0; at < size && arch_decode(bytes + at, size - at, at, &instruction); at += instruction.length) {
        struct detail detail = {0};
        decode_detail(&instruction, &detail);
        int64_t growth = stack_growth(&detail);
        /* A way out with nothing pushed yet is a short cut before the prologue. */
        if (growth < 0 || (depth && (instruction_calls(&instruction) || instruction_ends_flow(&instruction))))
            break;
        depth += growth;
    }
    return depth;
}
