/* Writes the code that probes run: jumps for the sites, calls into the agent, and moved instructions.
 *
 * The code is written before its address is known. What refers to the module or the agent is left as a fixup. */
#pragma once

#include "arch/instruction.h"

enum {
    ARCH_JUMP_SIZE = 5,
    ARCH_SHORT_JUMP_SIZE = 2,
    ARCH_SHORT_JUMP_BACK = 126, /* its reach, from its first byte */
    ARCH_SHORT_JUMP_FORTH = 129,
    ARCH_LONGEST_INSTRUCTION = 15,
};
/* Trampolines and all of their module must lie within this distance of each other. */
#define ARCH_JUMP_REACH UINT64_C(0x7ff00000)

void arch_encode_jump(uint8_t bytes[ARCH_JUMP_SIZE], uint64_t from, uint64_t to);
void arch_encode_short_jump(uint8_t bytes[ARCH_SHORT_JUMP_SIZE], uint64_t from, uint64_t to);

/* A 64-bit value that a probe hands to its handler. */
enum operand_kind {
    OPERAND_CONSTANT,
    OPERAND_REGISTER, /* by DWARF number: a general one, or the low half of a vector register */
    OPERAND_STACK,    /* the word at this offset from the stack pointer */
    OPERAND_ADDRESS,  /* an address in the probed file, as it is in the process */
    OPERAND_SOURCE,   /* where the site's indirect jump goes, or what it loads into the stack pointer */
};
struct operand {
    enum operand_kind kind;
    int64_t value;
};

/* Integer arguments and results, at a function's entry and exits, and just before a system call. */
struct operand arch_argument(unsigned index);
struct operand arch_result(void);
struct operand arch_return_address(void);
struct operand arch_syscall_operand(void); /* its number */
struct operand arch_syscall_argument(unsigned index);

/* What a probe does: see abi/agent.h. */
struct handler_call {
    uint32_t site;
    uint8_t handler; /* enum agent_handler */
    uint8_t operand_count;
    uint16_t detail; /* the handler's own */
    const struct operand *operands;
};

enum place_kind {
    PLACE_MODULE, /* an address in the probed file */
    PLACE_LABEL,  /* an index into `labels` */
    PLACE_AGENT,  /* an offset in the agent */
};
struct place {
    enum place_kind kind;
    uint64_t value;
};

struct fixup {
    uint32_t at;   /* the field to fill */
    uint32_t from; /* the end of its instruction */
    struct place to;
};

struct code_writer {
    byte_vec bytes;
    VEC(struct fixup) fixups;
    u32_vec labels; /* offsets in `bytes` */
};

static inline void code_writer_deinit(struct code_writer *code)
{
    vec_free(&code->bytes);
    vec_free(&code->fixups);
    vec_free(&code->labels);
}

/* Keeps every register, the flags and the red zone. `site` is the instruction that the probe stands before. */
void arch_write_probe(struct code_writer *code, const struct handler_call *call, const struct instruction *site);
void arch_write_jump(struct code_writer *code, struct place to);
void arch_write_return(struct code_writer *code);
/* Writes what does the job of `instruction` here. A direct one goes to `target`; a call pushes its old address. */
void arch_write_moved(struct code_writer *code, const struct instruction *instruction, struct place target);
/* Writes a conditional branch that, when it is taken, runs what is written next, and otherwise goes to `not_taken`. */
void arch_write_fork(struct code_writer *code, const struct instruction *branch, struct place not_taken);

struct link_addresses {
    uint64_t code, agent;
    uint64_t bias; /* what the loader added to the file's addresses */
};
/* Fills the fixups in `copy`, a copy of the code's bytes. False if one is out of reach. */
bool arch_link(const struct code_writer *code, struct link_addresses addresses, uint8_t *copy);
