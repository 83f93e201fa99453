/* A stopped thread: its registers, its signal frames, and how it is made to run a system call. */
#pragma once

#include "base/vec.h"

enum {
    ARCH_PAGE_SIZE = 4096,
    ARCH_SYSCALL_ARGUMENTS = 6,
    ARCH_LOAN_FRAME_SIZE = 12 * 8,
};

/* The end of the addresses that a process uses unless it asks for more. */
#define ARCH_USER_LIMIT UINT64_C(0x7ffffffff000)

/* As PTRACE_GETREGSET gives NT_PRSTATUS. */
struct registers {
    uint64_t words[27];
};

uint64_t arch_pc(const struct registers *registers);
uint64_t arch_sp(const struct registers *registers);
uint64_t arch_thread_pointer(const struct registers *registers);
void arch_set_pc(struct registers *registers, uint64_t pc);

/* The system call that the thread is entering or leaving, or -1. */
long arch_syscall_number(const struct registers *registers);
int64_t arch_syscall_result(const struct registers *registers);
void arch_set_syscall_result(struct registers *registers, int64_t result);

/* Whether `bytes` bytes of registers, as the kernel returned them, are a 64-bit thread's. */
bool arch_registers_are_native(const struct registers *registers, size_t bytes);

struct signal_frame {
    uint64_t pc_address; /* where the interrupted pc is kept */
    uint64_t pc, sp;
};
typedef VEC(struct signal_frame) signal_frame_vec;
/* Appends what look like the kernel's signal frames in a copy of the stack at `address`. One may be stale. */
void arch_find_signal_frames(const uint8_t *stack, size_t size, uint64_t address, signal_frame_vec *frames);

/* A loan of a thread for system calls. The thread runs in the stub, over a frame on its stack. If it is let go at any
 * point, it finishes its call, closes the loan's descriptor, and restores its signal mask, registers and pc. */
struct loan_stub {
    const uint8_t *bytes;
    size_t size;
};
struct loan_stub arch_loan_stub(void);

enum loan_call {
    LOAN_PLAIN,
    LOAN_OPENS,  /* the result becomes the loan's descriptor */
    LOAN_CLOSES, /* closes the loan's descriptor; the number and arguments are not used */
};

/* Fills `frame` and returns its address on the stack. Its first word is the loan's descriptor, or -1. */
uint64_t arch_loan_frame(const struct registers *home, uint64_t signal_mask, uint8_t frame[ARCH_LOAN_FRAME_SIZE]);
struct registers arch_loan_registers(const struct registers *home, uint64_t stub, uint64_t frame, enum loan_call call,
                                     long number, const uint64_t arguments[ARCH_SYSCALL_ARGUMENTS]);

/* The counter that the agent reads for time, and whether it ticks evenly and alike on every processor. */
uint64_t arch_cycles(void);
bool arch_cycles_are_sound(void);
