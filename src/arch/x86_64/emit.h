/* Shared by the files that write machine code. */
#pragma once

#include "arch/trampoline.h"

#define EMIT(code, ...) \
    vec_append(&(code)->bytes, ((const uint8_t[]){__VA_ARGS__}), sizeof((const uint8_t[]){__VA_ARGS__}))

void emit_32(struct code_writer *code, uint32_t value);
/* A 32-bit distance that ends its instruction. */
void emit_distance(struct code_writer *code, struct place to);

/* The last field of the opcode FF, which takes one register or memory operand. */
enum operand_use {
    USE_JUMP = 4,
    USE_PUSH = 6,
};
/* Writes a push of, or a jump through, the source operand of an indirect jump or call or of a move. The stack pointer
 * is `depth` bytes lower than it is at that instruction. */
void emit_with_source(struct code_writer *code, enum operand_use use, const struct instruction *instruction,
                      int32_t depth);
