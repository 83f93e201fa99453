/* How trampolines call the agent, a position-independent blob of which each region of trampolines has a copy.
 *
 * A trampoline steps over the red zone, pushes its operands last to first, then a word that names the handler, then
 * the site, and calls AGENT_CALL. For HANDLER_MARK it pushes only the site and calls AGENT_MARK, which also pops it
 * and steps back. Both keep every register and flag. */
#pragma once

/* Offsets in the blob. */
#define AGENT_CONFIG 0
#define AGENT_CALL 64
#define AGENT_MARK 256

#ifndef __ASSEMBLER__

#include <stdint.h>

/* Filled in by sonde. The process cannot change it. */
struct agent_config {
    uint64_t shared; /* the address of the shared memory */
    uint8_t follow;  /* children report too */
    uint8_t wait;    /* for room in a full ring */
    uint8_t force;   /* stay on under a new seccomp filter */
    uint8_t cycles;  /* time is the processor's counter, not CLOCK_MONOTONIC */
};

/* Where glibc and musl keep the thread id in a thread's control block, which is also its pthread_t. */
#define TID_OFFSETS 0x2d0, 0x30

enum agent_handler {
    HANDLER_MARK, /* records the site, the time and the stack pointer */
    /* Also records the operands. Each whose bit is set in the detail points to a string, and after the operands come
     * those strings, each as a word of STRING_... flags plus its length, and then its bytes in whole words. */
    HANDLER_VALUES,
    /* Before a system call that may start a task or a program, or take away what probes need. The operands are its
     * number and first three arguments. */
    HANDLER_SYSCALL,
    HANDLER_HELP,   /* asks sonde for the enum help_request in the detail, with the first operand if there is one */
    HANDLER_OUTPUT, /* see abi/output.h */
};

enum {
    MOST_OPERANDS = 24,
    STRING_LENGTH_MASK = 0xffff,
    STRING_CUT = 1 << 16,
    STRING_UNREADABLE = 1 << 17,
};

static inline uint32_t handler_word(uint8_t handler, uint8_t operand_count, uint16_t detail)
{
    return handler | (uint32_t)operand_count << 8 | (uint32_t)detail << 16;
}

#endif
