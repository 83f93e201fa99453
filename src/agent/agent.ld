/* One flat piece of code and constants, which works at any address. */
SECTIONS
{
    .text 0 : { KEEP(*(.text.start)) *(.text .text.* .rodata .rodata.*) }
    .unwanted : { *(.data .data.* .bss .bss.* COMMON .tdata .tbss .got .got.plt .init_array) }
    /DISCARD/ : { *(.eh_frame .note.* .comment) }
    ASSERT(SIZEOF(.unwanted) == 0, "the agent must have no writable data and no relocations")
}
