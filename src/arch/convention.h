/* The calling convention of C and C++: where arguments and results are. */
#pragma once

#include "arch/trampoline.h"
#include "symbols/signature.h"

/* Where the first two words of a value are. */
struct value_words {
    struct operand words[2];
    unsigned count; /* 0 if that is not known */
};

/* Fills one item of `places` for each parameter, as it is at the function's entry. */
void arch_place_parameters(const struct signature *signature, struct value_words *places);
/* The word at this distance above the canonical frame address, at a function's entry. */
struct operand arch_stack_slot(uint64_t offset);
/* The stack pointer that a function had at its entry. */
uint64_t arch_entry_sp(uint64_t cfa);
/* Whether a probe can read the register with this DWARF number. */
bool arch_can_read_register(uint64_t number);

/* All that may hold a scalar result, at a return. The first is the one that holds a pointer. */
enum {
    RESULT_WORDS = 3
};
struct operand arch_result_word(unsigned index);
/* The index of the first of those that holds a result of this type, or -1. */
int arch_result_index(const struct value_type *type);

enum result_use {
    RESULT_KEPT,
    RESULT_READ,
    RESULT_LOST, /* or it cannot be told */
};
/* What an instruction does to one of those words. */
enum result_use arch_result_use(const struct instruction *instruction, unsigned index);
bool arch_writes_result(const struct instruction *instruction, unsigned index);
