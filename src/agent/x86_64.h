/* The few instructions that the agent's C needs. */
#pragma once

#include <asm/prctl.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

/* Gives a negative errno value on failure. */
static inline long system_call(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

static inline uint64_t read_cycles(void)
{
    return __builtin_ia32_rdtsc();
}

static inline uint64_t read_thread_pointer(void)
{
    uint64_t pointer = 0;
    system_call(SYS_arch_prctl, ARCH_GET_FS, (long)&pointer, 0, 0, 0, 0);
    return pointer;
}

static inline bool sets_thread_pointer(uint64_t number, const uint64_t *arguments)
{
    return number == SYS_arch_prctl && arguments[0] == ARCH_SET_FS;
}

static inline bool enables_shadow_stack(uint64_t number, const uint64_t *arguments)
{
    return number == SYS_arch_prctl && arguments[0] == 0x5001; /* ARCH_SHSTK_ENABLE */
}

static inline uint32_t read_control_block(uint64_t offset)
{
    uint32_t value;
    __asm__ volatile("movl %%fs:(%1), %0" : "=r"(value) : "r"(offset));
    return value;
}

/* One instruction, so a signal cannot split it. Other processors can: only one thread may write to `word`. */
static inline bool swap_if_equal(uint64_t *word, uint64_t expected, uint64_t fresh)
{
    bool swapped;
    __asm__ volatile("cmpxchg %3, %1" : "=@ccz"(swapped), "+m"(*word), "+a"(expected) : "r"(fresh) : "memory");
    return swapped;
}
