/* An instruction with its operands, for the few that need more than arch_decode() gives. */
#pragma once

#include <Zydis/Zydis.h>

#include "arch/instruction.h"

struct detail {
    ZydisDecodedInstruction info;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* `instruction` came from arch_decode(), so this cannot fail. */
void decode_detail(const struct instruction *instruction, struct detail *detail);
/* Where the 32-bit displacement from the pc is among the instruction's bytes, or 0 if there is none. */
unsigned pc_displacement_offset(const struct instruction *instruction);

static inline ZydisRegister whole_register(ZydisRegister part)
{
    return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
}
