/* Facts of the x86-64 System V ABI that several files need. */
#pragma once

enum {
    RED_ZONE = 128
};

enum dwarf_register {
    DWARF_RAX,
    DWARF_RDX,
    DWARF_RCX,
    DWARF_RBX,
    DWARF_RSI,
    DWARF_RDI,
    DWARF_RBP,
    DWARF_RSP,
    DWARF_R8,
    DWARF_R9,
    DWARF_R10,
    DWARF_R15 = 15,
    DWARF_XMM0 = 17,
    DWARF_XMM15 = 32,
    DWARF_ST0,
};
