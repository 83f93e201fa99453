/* The agent's ways in (see abi/agent.h). The fast path of AGENT_MARK is ring_commit() in ring.c, for one slot. */
#include "abi/agent.h"
#include "abi/record.h"
#include "abi/shared.h"

#define RED_ZONE 128

/* Keeps the arithmetic flags and the registers that the fast path uses: eight words. popf would cost five times more. */
.macro save
    push %rax
    lahf
    seto %al
    push %rax
    push %rcx
    push %rdx
    push %rsi
    push %rdi
    push %r8
    push %r9
.endm
#define SAVED 64

.macro restore
    pop %r9
    pop %r8
    pop %rdi
    pop %rsi
    pop %rdx
    pop %rcx
    pop %rax
    add $127, %al                           /* overflows if seto gave 1 */
    sahf
    pop %rax
.endm

    .section .text.start, "ax"
    .globl agent_config
    .hidden agent_config
    .org AGENT_CONFIG
agent_config:
    .org AGENT_CALL, 0

    save
    mov SAVED + 8(%rsp), %edi               /* the site */
    mov SAVED + 16(%rsp), %esi              /* the handler word */
    lea SAVED + 24(%rsp), %rdx              /* the operands */
    mov %esi, %ecx
    movzbl %ch, %ecx
    lea RED_ZONE(%rdx, %rcx, 8), %rcx       /* the stack pointer at the site */
    call run_in_c
    restore
    ret

/* Calls agent_hit() as the ABI asks: with an aligned stack, and the direction flag clear. */
run_in_c:
    push %r10
    push %r11
    push %rbp
    pushf
    mov %rsp, %rbp
    and $-16, %rsp
    cld
    call agent_hit
    testb $4, 1(%rbp)
    jz 1f
    std
1:  lea 8(%rbp), %rsp
    pop %rbp
    pop %r11
    pop %r10
    ret

    .org AGENT_MARK, 0xcc
    save
    mov agent_config(%rip), %rsi            /* the shared memory */
    mov SHARED_GATE(%rsi), %rdx             /* the gate's fast key */
    mov %edx, %eax
    and $FAST_KEY_OFFSET, %eax
    jz slowly
    mov %fs:(%rax), %eax                    /* the thread id */
    add %rax, %rdx
    movzwl %ax, %eax
    movzwl SHARED_HINTS(%rsi, %rax, 2), %edi
    and $RING_COUNT - 1, %edi
    shl $RING_SHIFT, %edi
    lea SHARED_RINGS(%rsi, %rdi), %rdi      /* the ring */
    cmp RING_FAST_KEY(%rdi), %rdx
    jne slowly

    mov RING_HEAD(%rdi), %rcx
    cmp RING_LIMIT(%rdi), %rcx
    jae slowly
    mov RING_MASK(%rdi), %eax
    and %ecx, %eax
    add RING_OFFSET(%rdi), %eax
    and $DATA_SIZE - RECORD_SLOT, %eax
    lea SHARED_DATA(%rsi, %rax), %rsi       /* the slot */
    prefetchw 1024(%rsi)

    rdtsc
    shl $32, %rdx
    or %rax, %rdx
    shl $8, %rdx
    movzbl SAVED + 10(%rsp), %eax
    or %rax, %rdx                           /* word 0 */
    lea SAVED + 16 + RED_ZONE(%rsp), %r8
    shl $16, %r8
    movzwl SAVED + 8(%rsp), %eax
    or %rax, %r8                            /* word 1 */
    imul $RECORD_SALT, %rcx, %rax
    xor %rax, %rdx
    xor %rax, %r8

    mov (%rsi), %rax
    mov 8(%rsi), %r9
    cmp RING_HEAD(%rdi), %rcx
    jne slowly
    cmpxchg %rdx, (%rsi)
    jne slowly
    mov %r9, %rax
    cmpxchg %r8, 8(%rsi)
    jne slowly
    mov %rcx, %rax
    add $RECORD_SLOT, %rcx
    cmpxchg %rcx, RING_HEAD(%rdi)
    jne slowly
done:
    restore
    ret $8 + RED_ZONE

slowly:
    mov SAVED + 8(%rsp), %edi
    xor %esi, %esi                          /* HANDLER_MARK, with no operands */
    xor %edx, %edx
    lea SAVED + 16 + RED_ZONE(%rsp), %rcx
    call run_in_c
    jmp done

    .section .note.GNU-stack, "", @progbits
