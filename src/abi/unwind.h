/* The compact unwind table of one module. It holds no pointers, so it can be copied into a target as it is:
 *
 *     | struct unwind_table | rows, by address | rules |
 *
 * A row says which rule holds from its address up to the next row's. A program has many rows and few distinct rules.
 * Registers go by their DWARF numbers. */
#pragma once

#include <stdint.h>

/* All that a table and its walker assume about the processor, here x86-64. */
enum {
    UNWIND_FP = 6,
    UNWIND_SP = 7,
    UNWIND_PC = 16,
    UNWIND_REGISTERS = 17,
    UNWIND_PRESERVED = 1 << 3 | 1 << UNWIND_FP | 0xf << 12, /* a mask of the registers that a call keeps */
    UNWIND_WORD = 8,
};

enum unwind_kind {
    UNWIND_UNKNOWN, /* nothing describes this code */
    UNWIND_CALL,
    UNWIND_SIGNAL, /* the frame before it was interrupted, so its pc is no return address */
    UNWIND_SWITCH, /* the code changes stacks, and only the frame pointer leads back */
    UNWIND_OUTERMOST,
};

enum {
    UNWIND_BASE_CFA = UNWIND_REGISTERS, /* the canonical frame address: the caller's stack pointer */
    UNWIND_BASE_LOST,
};

/* A base plus an offset or, if `loaded`, the word at that address. */
struct unwind_value {
    int32_t offset;
    uint8_t base; /* a register, or UNWIND_BASE_... */
    uint8_t loaded;
    int16_t addend; /* added last; only the CFA has one */
};

struct unwind_rule {
    uint32_t kind;    /* enum unwind_kind */
    uint32_t changed; /* a mask of the caller's registers that `registers` gives */
    struct unwind_value cfa;
    struct unwind_value registers[UNWIND_REGISTERS];
};

struct unwind_row {
    uint32_t start; /* from `base` */
    uint32_t rule;
};

struct unwind_table {
    uint64_t base; /* an address in the file */
    uint32_t row_count, rule_count;
    struct unwind_row rows[];
};

static inline const struct unwind_rule *unwind_rules(const struct unwind_table *table)
{
    return (const struct unwind_rule *)(table->rows + table->row_count);
}

static inline uint64_t unwind_table_size(const struct unwind_table *table)
{
    return sizeof *table + table->row_count * sizeof *table->rows + table->rule_count * sizeof(struct unwind_rule);
}
