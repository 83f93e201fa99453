#include "arch/thread.h"

#include <signal.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <ucontext.h>

#include "arch/x86_64/machine.h"

_Static_assert(sizeof(struct registers) == sizeof(struct user_regs_struct), "NT_PRSTATUS has another size");
#define REGISTER(registers, name) ((registers)->words[offsetof(struct user_regs_struct, name) / 8])

enum {
    USER_CODE_SEGMENT = 0x33,
    SYSCALL_LENGTH = 2
};

uint64_t arch_pc(const struct registers *registers)
{
    return REGISTER(registers, rip);
}

uint64_t arch_sp(const struct registers *registers)
{
    return REGISTER(registers, rsp);
}

uint64_t arch_thread_pointer(const struct registers *registers)
{
    return REGISTER(registers, fs_base);
}

void arch_set_pc(struct registers *registers, uint64_t pc)
{
    REGISTER(registers, rip) = pc;
}

long arch_syscall_number(const struct registers *registers)
{
    return (int)REGISTER(registers, orig_rax);
}

int64_t arch_syscall_result(const struct registers *registers)
{
    return (int64_t)REGISTER(registers, rax);
}

void arch_set_syscall_result(struct registers *registers, int64_t result)
{
    REGISTER(registers, rax) = result;
}

bool arch_registers_are_native(const struct registers *registers, size_t bytes)
{
    return bytes == sizeof *registers && REGISTER(registers, cs) == USER_CODE_SEGMENT;
}

/* The start of the kernel's rt_sigframe. */
struct frame_head {
    uint64_t restorer;
    uint64_t flags, link;
    stack_t stack;
    uint64_t saved[NGREG];
    uint64_t float_state;
};

/* The kernel puts the floating-point state, aligned, just above the frame, and stores a pointer to it. A frame so
 * points into itself, which other data does not do by chance, and a copy of a frame does not do at all. */
static bool is_signal_frame(const struct frame_head *head, uint64_t address)
{
    uint64_t distance = head->float_state - address;
    return distance >= sizeof *head && distance <= 1024 && head->float_state % 64 == 0 && head->link == 0 &&
           head->flags < 256 && (uint16_t)head->saved[REG_CSGSFS] == USER_CODE_SEGMENT;
}

void arch_find_signal_frames(const uint8_t *stack, size_t size, uint64_t address, signal_frame_vec *frames)
{
    /* A handler starts as a called function does: 8 bytes off a multiple of 16. */
    for (size_t at = (8 - address) % 16; at + sizeof(struct frame_head) <= size; at += 16) {
        uint16_t segment;
        memcpy(&segment, stack + at + offsetof(struct frame_head, saved[REG_CSGSFS]), sizeof segment);
        if (segment != USER_CODE_SEGMENT)
            continue;
        struct frame_head head;
        memcpy(&head, stack + at, sizeof head);
        if (is_signal_frame(&head, address + at))
            vec_push(frames, (struct signal_frame){address + at + offsetof(struct frame_head, saved[REG_RIP]),
                                                   head.saved[REG_RIP], head.saved[REG_RSP]});
    }
}

/* In loan.S. */
extern const uint8_t loan_opens[], loan_plain[], loan_closes[], loan_stub_end[];

struct loan_stub arch_loan_stub(void)
{
    return (struct loan_stub){loan_opens, (uintptr_t)loan_stub_end - (uintptr_t)loan_opens};
}

/* The kernel restarts an interrupted call only from the registers that it stopped with, so the way home does it. */
static void restart_interrupted_call(struct registers *home)
{
    enum {
        ERESTARTSYS = 512,
        ERESTARTNOINTR,
        ERESTARTNOHAND,
        ERESTART_RESTARTBLOCK = 516
    };
    int64_t error = arch_syscall_number(home) >= 0 ? -(uint64_t)arch_syscall_result(home) : 0;
    if (error == ERESTARTSYS || error == ERESTARTNOINTR || error == ERESTARTNOHAND || error == ERESTART_RESTARTBLOCK) {
        REGISTER(home, rax) = error == ERESTART_RESTARTBLOCK ? SYS_restart_syscall : REGISTER(home, orig_rax);
        REGISTER(home, rip) -= SYSCALL_LENGTH;
    }
}

uint64_t arch_loan_frame(const struct registers *home, uint64_t signal_mask, uint8_t frame[ARCH_LOAN_FRAME_SIZE])
{
    struct registers r = *home;
    restart_interrupted_call(&r);
    const uint64_t words[] = {-1,
                              signal_mask,
                              REGISTER(&r, rax),
                              REGISTER(&r, rdi),
                              REGISTER(&r, rsi),
                              REGISTER(&r, rdx),
                              REGISTER(&r, r10),
                              REGISTER(&r, r8),
                              REGISTER(&r, r9),
                              REGISTER(&r, rcx),
                              REGISTER(&r, r11),
                              REGISTER(&r, rip)};
    _Static_assert(sizeof words == ARCH_LOAN_FRAME_SIZE, "loan.S pops another number of words");
    memcpy(frame, words, sizeof words);
    return REGISTER(home, rsp) - RED_ZONE - sizeof words;
}

struct registers arch_loan_registers(const struct registers *home, uint64_t stub, uint64_t frame, enum loan_call call,
                                     long number, const uint64_t arguments[ARCH_SYSCALL_ARGUMENTS])
{
    const uint8_t *entry = call == LOAN_OPENS ? loan_opens : call == LOAN_PLAIN ? loan_plain : loan_closes;
    struct registers r = *home;
    REGISTER(&r, rip) = stub + ((uintptr_t)entry - (uintptr_t)loan_opens);
    REGISTER(&r, rsp) = frame;
    REGISTER(&r, orig_rax) = -1; /* nothing to restart */
    REGISTER(&r, rax) = number;
    REGISTER(&r, rdi) = arguments[0];
    REGISTER(&r, rsi) = arguments[1];
    REGISTER(&r, rdx) = arguments[2];
    REGISTER(&r, r10) = arguments[3];
    REGISTER(&r, r8) = arguments[4];
    REGISTER(&r, r9) = arguments[5];
    return r;
}
