/* Code that must be left alone: a restartable sequence, the signal restorer, and code that the program has changed. */
#include <execinfo.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/rseq.h>

#include "serve.h"

/* The sequence ends right at the `ret`, where a window would reach back into it. */
void add_per_cpu(long *counter, void *descriptor_slot);
extern const unsigned char sequence_start[], sequence_end[];
__asm__(".text; .type add_per_cpu, @function; add_per_cpu: lea 3f(%rip), %rax; mov %rax, (%rsi);"
        "sequence_start: mov (%rdi), %rax; inc %rax; mov %rax, (%rdi); sequence_end: ret;"
        ".byte 0x0f, 0xb9, 0x3d; .long 0x53053053; 2: jmp add_per_cpu; .size add_per_cpu, . - add_per_cpu\n"
        ".pushsection __rseq_cs, \"aw\"; .p2align 5; 3: .long 0, 0; .quad sequence_start, sequence_end - "
        "sequence_start, 2b; .popsection");

long changed(void);
__asm__(".text; .type changed, @function; changed: mov $1, %eax; ret; .size changed, . - changed");

static volatile long frames;

KEPT void on_signal(int number)
{
    void *addresses[64];
    frames = backtrace(addresses, 64);
}

static __attribute__((constructor)) void change_own_code(void)
{
    void *page = (void *)((uintptr_t)changed & -4096), *address;
    mprotect(page, 8192, PROT_READ | PROT_WRITE | PROT_EXEC);
    ((volatile unsigned char *)changed)[1] = 2;
    backtrace(&address, 1); /* loads the unwinder */
}

static long work(const char *word, long number)
{
    struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
    long sum = 0;
    signal(SIGUSR1, on_signal);
    for (long i = 0; i < number; i++) {
        add_per_cpu(&sum, &area->rseq_cs);
        raise(SIGUSR1);
        sum += frames + changed();
    }
    for (const volatile unsigned char *byte = sequence_start; byte < sequence_end; byte++)
        sum = sum * 3 + *byte;
    return sum;
}
