/* Instructions, as far as control flow needs them. */
#pragma once

#include "base/vec.h"

enum instruction_kind {
    INSTRUCTION_PLAIN,
    INSTRUCTION_BRANCH, /* conditional */
    INSTRUCTION_JUMP,
    INSTRUCTION_JUMP_INDIRECT,
    INSTRUCTION_CALL,
    INSTRUCTION_CALL_INDIRECT,
    INSTRUCTION_RETURN,
    INSTRUCTION_SYSCALL,
    INSTRUCTION_TRAP, /* does not go on */
};

enum reference_kind {
    REFERENCE_NONE,
    REFERENCE_ADDRESS,  /* computes an address from the pc */
    REFERENCE_MEMORY,   /* reads or writes at an address computed from the pc */
    REFERENCE_CONSTANT, /* holds a number that, in code linked to a fixed address, may be an address */
};

struct instruction {
    const uint8_t *bytes;
    uint64_t address;
    uint64_t target; /* of a direct branch, jump or call */
    uint64_t reference;
    uint8_t length;
    uint8_t kind;           /* enum instruction_kind */
    uint8_t reference_kind; /* enum reference_kind */
    bool movable : 1;       /* does the same from a trampoline */
    bool padding : 1;       /* of the kind that assemblers align with */
    bool landing_mark : 1;  /* marks where indirect branches may land, and so must stay */
    bool loads_stack : 1;   /* sets the stack pointer from a register or memory */
};
typedef VEC(struct instruction) instruction_vec;

/* False if the bytes are no instruction. */
bool arch_decode(const uint8_t *bytes, size_t available, uint64_t address, struct instruction *instruction);

static inline uint64_t instruction_end(const struct instruction *instruction)
{
    return instruction->address + instruction->length;
}

static inline bool instruction_calls(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_CALL || instruction->kind == INSTRUCTION_CALL_INDIRECT;
}

static inline bool instruction_is_direct(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_BRANCH || instruction->kind == INSTRUCTION_JUMP ||
           instruction->kind == INSTRUCTION_CALL;
}

/* Whether control never reaches the next instruction from this one. */
static inline bool instruction_ends_flow(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_JUMP || instruction->kind == INSTRUCTION_JUMP_INDIRECT ||
           instruction->kind == INSTRUCTION_RETURN || instruction->kind == INSTRUCTION_TRAP;
}

/* The functions below judge `code->items[at]` by its neighbours in one run of instructions. */

enum jump_shape {
    JUMP_POINTER,  /* to an address that was loaded or passed in */
    JUMP_TABLE,    /* to a base plus a 32-bit offset from a table */
    JUMP_COMPUTED, /* by arithmetic of any other kind */
};
struct jump_origin {
    enum jump_shape shape;
    uint64_t table; /* of offsets or of pointers, where the code shows it; else 0 */
};
struct jump_origin arch_jump_origin(const instruction_vec *code, size_t at);

/* The number of a system call, or -1 if it is not a constant. */
long arch_constant_syscall(const instruction_vec *code, size_t at);

enum stack_move {
    STACK_STAYS,    /* within the function's own frame */
    STACK_UNWINDS,  /* gives up frames, as longjmp and exceptions do */
    STACK_SWITCHES, /* keeps the old stack for later, as coroutines do */
};
enum stack_move arch_stack_move(const instruction_vec *code, size_t at);

/* Whether a CFA rule says that the stack is as it was at the function's entry. */
bool arch_frame_is_empty(unsigned cfa_register, int64_t cfa_offset);

/* The four bytes before the abort handler of a restartable sequence. */
#define ARCH_RSEQ_SIGNATURE UINT32_C(0x53053053)
