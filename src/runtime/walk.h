/* The stack walker. Freestanding: it calls nothing but its source, and trusts nothing that it reads from a stack. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "abi/unwind.h"

/* The rule at an address of the table's file, or NULL if the table has none. */
const struct unwind_rule *unwind_find(const struct unwind_table *table, uint64_t address);

struct walk_source {
    /* The rule at an address of the process. False if no code is there; true with NULL for code that has no rule. */
    bool (*find)(void *context, uint64_t address, const struct unwind_rule **rule);
    bool (*read)(void *context, uint64_t address, uint64_t *word);
    void *context;
};

/* The registers of one frame. A walk starts with at least the pc and the stack pointer known. */
struct walk {
    uint64_t registers[UNWIND_REGISTERS];
    uint32_t known;  /* a mask */
    uint32_t stored; /* a mask of the known ones that hold where the value is, since few are ever needed */
    bool returning;  /* the pc is a return address */
};

static inline void walk_set(struct walk *walk, unsigned number, uint64_t value)
{
    walk->registers[number] = value;
    walk->known |= 1U << number;
    walk->stored &= ~(1U << number);
}

/* An address inside the instruction that the frame is running. */
static inline uint64_t walk_address(const struct walk *walk)
{
    return walk->registers[UNWIND_PC] - walk->returning;
}

enum walk_end {
    WALK_WHOLE,
    WALK_TOO_DEEP,
    WALK_UNREADABLE,  /* the source lacks a part of the stack */
    WALK_NO_RULE,     /* and no frame pointer to fall back on */
    WALK_NO_REGISTER, /* the rule needs one that is not known */
    WALK_ASTRAY,      /* the next frame is not in code, or not further out */
};

/* Appends each frame's walk_address() to `addresses`, innermost first, while `*count` is below `capacity`. Leaves
 * `walk` at the last frame that it appended. */
enum walk_end walk_stack(struct walk *walk, const struct walk_source *source, uint64_t *addresses, size_t capacity,
                         size_t *count);
