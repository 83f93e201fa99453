/* Fills every register and the red zone, passes through probed code, and aborts if anything has changed. */
#include <cpuid.h>
#include <stdint.h>

#include "serve.h"

enum {
    AREA = 4096,
    LEGACY_END = 416,
    EXTENDED = 576,
    X87_TO_AVX512 = 0xe7
};

struct state {
    uint64_t flags, general[15], red_zone[16];
};

_Alignas(64) unsigned char vectors_in[AREA], vectors_out[AREA];
struct state state_in, state_out;

/* Red zone and registers are live across each entry and exit here. The second has a label, so its jump is probed by a
 * handler in C. */
__asm__(".macro each op; .set at, 8; .irp r, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15;"
        "\\op \\r; .set at, at + 8; .endr; .endm\n"
        ".macro fetch r; mov state_in + at(%rip), %\\r; .endm\n"
        ".macro keep r; mov %\\r, state_out + at(%rip); .endm\n"
        ".text; .type pass, @function; pass:"
        ".irp r, rbx, rbp, r12, r13, r14, r15; push %\\r; .endr\n"
        "mov $0xe7, %eax; xor %edx, %edx; xrstor vectors_in(%rip); call 1f;"
        "cld; mov $0xe7, %eax; xor %edx, %edx; xsave vectors_out(%rip); fninit;"
        ".irp r, r15, r14, r13, r12, rbp, rbx; pop %\\r; .endr; ret\n"
        "1: push state_in(%rip); popf; lea state_in + 128(%rip), %rsi;"
        ".set at, 0; .rept 16; mov at(%rsi), %rax; mov %rax, at - 128(%rsp); .set at, at + 8; .endr\n"
        "each fetch; jmp fast; .size pass, . - pass\n"
        ".type fast, @function; fast: nopl 1(%rax, %rax); jmp slow; .size fast, . - fast\n"
        ".type slow, @function; slow: nopl 1(%rax, %rax); 2: nopl 1(%rax, %rax); jmp *3f(%rip); .size slow, . - slow\n"
        ".data; 3: .quad record, 2b; .text\n"
        ".type record, @function; record: each keep; lea state_out + 128(%rip), %rsi;"
        ".set at, 0; .rept 16; mov at - 128(%rsp), %rax; mov %rax, at(%rsi); .set at, at + 8; .endr\n"
        "pushf; pop state_out(%rip); ret; .size record, . - record");
void pass(void);

static uint64_t next_random(void)
{
    static uint64_t seed = 1;
    return seed = seed * 6364136223846793005 + 1442695040888963407;
}

static void fill(void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((unsigned char *)bytes)[i] = next_random() >> 56;
}

/* Starts from a real image, with pi and 1 on the x87 stack. */
static void fill_vectors(void)
{
    unsigned size, offset, unused, enabled;
    __asm__ volatile("xgetbv" : "=a"(enabled), "=d"(unused) : "c"(0));
    __asm__ volatile("fldpi; fld1; xsave vectors_in(%%rip); fninit" : : "a"(X87_TO_AVX512), "d"(0) : "memory");
    fill(vectors_in + 160, LEGACY_END - 160);
    for (unsigned part = 2; part < 8; part++) {
        __cpuid_count(13, part, size, offset, unused, unused);
        if (enabled & X87_TO_AVX512 & 1U << part)
            fill(vectors_in + offset, size);
    }
    vectors_in[512] = enabled & X87_TO_AVX512;
}

/* Under -fipa-ra, the caller keeps values in registers that the ABI lets this one change. */
static __attribute__((noinline)) long frugal(long x)
{
    return x * 3;
}

KEPT long trusting(long a, long b, long c, long d, long e, long f)
{
    return frugal(a) + frugal(b) * c + frugal(d) * e + frugal(f) * a + b * d;
}

static long work(const char *word, long number)
{
    enum {
        ARITHMETIC_AND_DIRECTION = 0xcd5
    };
    for (long i = 0; i < number; i++) {
        fill(&state_in, sizeof state_in);
        state_in.flags &= ARITHMETIC_AND_DIRECTION;
        fill_vectors();
        pass();
        state_out.flags &= ARITHMETIC_AND_DIRECTION;
        if (memcmp(&state_in, &state_out, sizeof state_in) != 0 || memcmp(vectors_in, vectors_out, 6) != 0 ||
            memcmp(vectors_in + 24, vectors_out + 24, LEGACY_END - 24) != 0 ||
            memcmp(vectors_in + EXTENDED, vectors_out + EXTENDED, AREA - EXTENDED) != 0)
            abort();
    }
    return trusting(number, 2, 3, 4, 5, 6);
}
