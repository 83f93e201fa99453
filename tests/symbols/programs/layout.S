/* Symbols that nest, lack a size, or are mere labels. Each part is 4 bytes long. */
    .text
    .globl outer, entered, unsized, inside, loose, after
    .type outer, @function
    .type entered, @function
    .type unsized, @function
    .type after, @function
outer:
    .fill 4, 1, 0x90
entered:
    .fill 4, 1, 0x90
    .size entered, . - entered
    .fill 4, 1, 0x90
    .size outer, . - outer
    .fill 4, 1, 0xcc
unsized:
    .cfi_startproc
    .fill 4, 1, 0x90
inside:
    .fill 4, 1, 0x90
    .cfi_endproc
    .cfi_startproc
    .fill 4, 1, 0x90
    .cfi_endproc
local:
    .fill 4, 1, 0xcc
loose:
    .fill 4, 1, 0x90
after:
    .fill 4, 1, 0x90
    .section .note.GNU-stack, "", @progbits
