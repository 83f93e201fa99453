/* What it takes to start a stack walk from a sample. */
#pragma once

#include "arch/thread.h"
#include "runtime/walk.h"

void arch_walk_from_registers(const struct registers *registers, struct walk *walk);

/* Whether a stopped thread may be on its way back from a page fault. A long string instruction can look the same. */
bool arch_may_have_faulted(const struct registers *registers);

enum {
    ARCH_PERF_REGISTERS = 17
};
/* The `sample_regs_user` to ask for, and a walk from the words that a sample then holds. */
uint64_t arch_perf_register_mask(void);
void arch_walk_from_perf(const uint64_t words[ARCH_PERF_REGISTERS], struct walk *walk);

/* How far the prologue that `bytes` start with puts the stack pointer below the frame pointer. 0 if it is not clear. */
uint64_t arch_frame_extent(const uint8_t *bytes, size_t size);

/* How much the prologue that `bytes` start with puts on top of the return address, as far as they go. */
uint64_t arch_prologue_depth(const uint8_t *bytes, size_t size);

/* NULL for a number that the kernel's headers did not have when sonde was built. */
const char *arch_syscall_name(long number);
