/* The stub that a borrowed thread runs (see arch/thread.h). It is data here, and is copied into the target.
 * No instruction in it changes the flags. */
#include <sys/syscall.h>

    .section .rodata
    .globl loan_opens, loan_plain, loan_closes, loan_stub_end
loan_opens:
    syscall
    mov %rax, (%rsp)
    jmp loan_closes
loan_plain:
    syscall
loan_closes:
    pop %rdi                        /* -1, or an error number, closes nothing */
    mov $SYS_close, %eax
    syscall

    mov $SYS_rt_sigprocmask, %eax
    mov $2, %edi                    /* SIG_SETMASK */
    mov %rsp, %rsi
    mov $0, %edx
    mov $8, %r10d
    syscall
    pop %rax

    pop %rax
    pop %rdi
    pop %rsi
    pop %rdx
    pop %r10
    pop %r8
    pop %r9
    pop %rcx
    pop %r11
    ret $128                        /* back over the red zone */
loan_stub_end:

    .section .note.GNU-stack, "", @progbits
