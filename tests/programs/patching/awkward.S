/* Functions that are hard to patch. Each takes and returns a number; none is padded unless it says so. */
.macro function name
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
.endm
.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm
.text
.p2align 12

.irp offset, 0, 1, 2, 3, 4
function loop_at_\offset
    .fill \offset, 1, 0xf8                  /* clc */
1:  shr %edi
    jnz 1b
    lea \offset(%rdi), %eax
    ret
end loop_at_\offset
    .fill 10, 1, 0xcc
.endr

function direct_loop_at_1
    clc
1:  shr %edi
    jnz 1b
    ret
end direct_loop_at_1

function marked
    endbr64
1:  shr %edi
    jnz 1b
    lea 9(%rdi), %eax
    ret
end marked

function table_to_start
    mov %edi, %eax
    shr %edi
    and $1, %eax
    lea 3f(%rip), %rdx
    movslq (%rdx, %rax, 4), %rax
    add %rdx, %rax
    jmp *%rax
2:  mov %edi, %eax
    ret
end table_to_start
    .pushsection .rodata
3:  .long 2b - 3b, table_to_start - 3b
    .popsection

/* The offset comes from no table, and the function has a switch besides. */
function offset_from_label
    and $1, %edi
    lea 4f(%rip), %rdx
    movslq (%rdx, %rdi, 4), %rax
    add %rdx, %rax
    jmp *%rax
1:  movl $3f - 2f, -4(%rsp)
    lea 2f(%rip), %rdx
    movslq -4(%rsp), %rax
    add %rdx, %rax
    jmp *%rax
2:  inc %edi
    inc %edi
3:  mov %edi, %eax
    ret
    .fill 4, 1, 0xcc
end offset_from_label
    .pushsection .rodata
4:  .long 1b - 4b, 2b - 4b
    .popsection

function host
    inc %edi
.Linside_host:
    inc %edi
    mov %edi, %eax
    ret
end host

function intruder
    add $100, %edi
    jmp .Linside_host
end intruder

function runs_on
    add $1000, %edi
end runs_on
function run_into
    lea 1(%rdi), %eax
    ret
end run_into

function reads_text
    and $7, %edi
    lea text_table(%rip), %rax
    movzbl (%rax, %rdi), %eax
    ret
end reads_text
text_table:
    .byte 0x90, 0x90, 0xcc, 0xcc, 0x90, 0xc3, 0xe9, 0x01

function data_inside
    and $7, %edi
    lea 1f(%rip), %rax
    movzbl (%rax, %rdi), %eax
    ret
1:  .byte 0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0xc3, 0xc3
end data_inside

.irp kind, bare, padded
.irp size, 1, 2, 3, 4
function \kind\()_\size
    .fill \size - 1, 1, 0xf8
    ret
end \kind\()_\size
.ifc \kind, padded
    .fill 8, 1, 0xcc
.endif
.endr
.endr

function only_ret_by_pointer
    ret
end only_ret_by_pointer

function tail_if_odd
    mov %edi, %eax
    test $1, %dil
    jnz tail_target
    ret
end tail_if_odd

function tail_target
    lea (%rdi, %rdi, 2), %eax
    ret
end tail_target

/* Both jump to each other, as often as the argument says. */
function ping
    dec %rdi
    jg pong
    xor %eax, %eax
    ret
end ping
function pong
    jmp ping
end pong

    .section .note.GNU-stack, "", @progbits
