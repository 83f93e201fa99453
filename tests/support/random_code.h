/* Writes the assembly of a library of random functions, f0 and up, that are awkward to patch.
 *
 * They compute with a few registers, the flags and `cells`. Each step backwards and each call takes a unit of fuel from
 * %rcx, without touching the flags, so that all of them end. run(machine) calls one; mark stands in for the agent. */
#pragma once

#include "arch/arch.h"
#include "support/unit.h"

enum {
    RANDOM_FUNCTIONS = 48,
    MOST_SITES = 1 << 14,
    TRAMPOLINE_ROOM = 1 << 20,
};

struct machine {
    uint64_t function, flags, fuel;
    uint64_t registers[4];
    uint64_t cells[4];
};

/* In these, @ is a later block, < this or an earlier one, ^ any function, > a later function, and ? a condition. */
static const char *const plain_code[] = {
    "add %rdx,%rax",
    "adc %esi,%edx",
    "sbb %rax,%r8",
    "xor %r8d,%esi",
    "rol $1,%rax",
    "cmc",
    "stc",
    "cltd",
    "nop",
    "xchg %eax,%esi",
    "inc %eax",
    "set? %dl",
    "cmov? %rsi,%r8",
    "lea 7(%rax,%rsi,2),%rsi",
    "add $0x12345678,%rdx",
    "add cells(%rip),%rax",
    "adc %rdx,cells+8(%rip)",
    "addb $77,cells+17(%rip)",
    "xorw $0x1234,cells+18(%rip)",
    "addq $0x7654321,cells+24(%rip)",
    "imul $1001,cells(%rip),%edi; add %edi,%eax",
    "lock xadd %rsi,cells(%rip)",
    "lea cells(%rip),%rdi; add 8(%rdi),%rdx",
    "pshufd $27,cells(%rip),%xmm1; movq %xmm1,%r8",
    "push %rax; pop %rsi",
    "mov %rax,-128(%rsp); mov %rdx,-8(%rsp); xor -128(%rsp),%rsi; add -8(%rsp),%r8",
    "add (%rsp),%rax",
    "j? @",
    "j? @",
    "j? @",
    "{disp32} j? @",
    "bnd j? @",
    "ds j? @",
    "jrcxz 1f; cmc; 1:",
    "jecxz 1f; inc %edx; 1:",
    "j? 1f; lock; 1: incl cells(%rip)",
    "jrcxz 1f; lea -1(%rcx),%rcx; j? <; 1:",
    "jrcxz 1f; 2: cltd; loope 2b; 1:",
    "jrcxz 1f; loop 2f; jmp 1f; 2: jmp <; 1:",
    "j? >",
    "jrcxz 1f; lea -1(%rcx),%rcx; call ^; 1:",
    "jrcxz 1f; lea -1(%rcx),%rcx; bnd call >; cmc; 1:",
    "jrcxz 1f; dec %ecx; lea ^(%rip),%r11; notrack call *%r11; 1:",
    "jrcxz 1f; dec %ecx; lea ^(%rip),%rdi; push %rdi; call *(%rsp); pop %rdi; 1:",
    "jrcxz 1f; dec %ecx; lea ^(%rip),%rdi; push %rdi; push %rax; call *8(%rsp); pop %rsi; pop %rdi; 1:",
    "jrcxz 1f; dec %ecx; call *pointer(%rip); 1:",
};
static const char *const block_ends[] = {
    "",
    "",
    "",
    "",
    "j? @; ret",
    "j? @; rep ret",
    "j? @; bnd ret",
    "j? @; jmp @",
    "j? @; {disp32} jmp @",
    "j? @; bnd jmp >",
    "j? @; lea >(%rip),%rdi; jmp *%rdi",
    "j? @; lea @(%rip),%rdi; jmp *%rdi",
    ("j? @; mov %eax,%edi; and $1,%edi; lea 9f(%rip),%r10; movslq (%r10,%rdi,4),%rdi; add %r10,%rdi; notrack jmp *%rdi;"
     ".pushsection .rodata; 9: .long @-9b, @-9b; .popsection"),
};

struct code_place {
    unsigned function, block, blocks;
};

static void write_template(struct text *text, uint64_t *seed, const char *template, struct code_place place)
{
    static const char *const conditions[] = {"o", "no", "c", "nc", "z", "nz", "be", "a",
                                             "s", "ns", "p", "np", "l", "ge", "le", "g"};
    /* The first block that a branch names is the next one, so that none is left unreachable. */
    unsigned ahead = strstr(template, "j? @;") ? 1 : place.blocks - place.block;
    for (const char *at = template; *at; at++) {
        if (*at == '?')
            text_add(text, conditions[random_below(seed, COUNT_OF(conditions))]);
        else if (*at == '@' || *at == '<')
            text_add_format(text, ".L%u_%lu", place.function,
                            *at == '@' ? place.block + 1 + random_below(seed, ahead)
                                       : random_below(seed, place.block + 1));
        else if (*at == '^')
            text_add_format(text, "f%lu", random_below(seed, RANDOM_FUNCTIONS));
        else if (*at == '>')
            text_add_format(text, "f%lu", place.function + 1 + random_below(seed, RANDOM_FUNCTIONS - place.function));
        else
            text_add_char(text, *at);
        ahead = *at == '@' ? place.blocks - place.block : ahead;
    }
    text_add_char(text, '\n');
}

static void write_random_function(struct text *text, uint64_t *seed, unsigned function)
{
    struct code_place place = {function, 0, function < RANDOM_FUNCTIONS ? random_below(seed, 9) : 0};
    text_add_format(text, "%s\n.type f%u,@function\nf%u: %s\n", random_below(seed, 3) ? "" : ".p2align 4", function,
                    function, random_below(seed, 4) ? "" : "endbr64");
    for (; place.block < place.blocks; place.block++) {
        text_add_format(text, ".L%u_%u:\n", function, place.block);
        for (uint64_t left = random_below(seed, 5); left; left--)
            write_template(text, seed, plain_code[random_below(seed, COUNT_OF(plain_code))], place);
        write_template(text, seed, block_ends[random_below(seed, COUNT_OF(block_ends))], place);
    }
    text_add_format(text, ".L%u_%u: ret\n.size f%u,.-f%u\n", function, place.block, function, function);
}

static void write_random_library(struct text *text, uint64_t *seed)
{
    text_add_format(text, ".text\n.skip %lu, 0xcc\n", ARCH_PAGE_SIZE - random_below(seed, 2000));
    for (unsigned function = 0; function <= RANDOM_FUNCTIONS; function++)
        write_random_function(text, seed, function);
    text_add_format(text, ".bss\n.p2align 4\ncells: .skip 32\nhits: .skip %d\ntrampolines: .skip %d\n", 8 * MOST_SITES,
                    TRAMPOLINE_ROOM);
    /* Every other one is known to be called through a pointer, as run() does. */
    for (unsigned function = 0; function < RANDOM_FUNCTIONS; function += 2)
        text_add_format(text, ".data\n.quad f%u\n", function);
    text_add(text, ".data\npointer: .quad f7\n.section .note.GNU-stack\n.text\n.globl run\n"
                   "run: push %rbx; mov %rdi,%rbx; mov 16(%rbx),%rcx; mov 24(%rbx),%rax; mov 32(%rbx),%rdx\n"
                   "mov 40(%rbx),%rsi; mov 48(%rbx),%r8; push 8(%rbx); popf; call *(%rbx); pushf; pop 8(%rbx)\n"
                   "push $0; popf; mov %rcx,16(%rbx); mov %rax,24(%rbx); mov %rdx,32(%rbx); mov %rsi,40(%rbx)\n"
                   "mov %r8,48(%rbx); pop %rbx; ret\n"
                   "mark: pushf; push %rax; push %rcx; mov 32(%rsp),%eax; lea hits(%rip),%rcx; incq (%rcx,%rax,8)\n"
                   "pop %rcx; pop %rax; popf; ret $136\n");
}
