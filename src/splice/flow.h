/* The functions of one file, and every way in which control can reach each of its instructions. */
#pragma once

#include "splice/code.h"
#include "symbols/ranges.h"

/* One run of a function's code: the part with its entry, or a cold part. */
struct piece {
    uint64_t start, end;
    const struct code_range *range; /* NULL if only the code itself shows that this is a function */
    uint32_t function;              /* an index into `functions` */
    uint32_t next;                  /* the function's next piece plus one, or 0 */
    const char *flaw;               /* why it must not be touched, or NULL */
};

struct function {
    uint64_t start;
    const struct symbol *symbols; /* best first */
    uint32_t symbol_count;
    uint32_t piece; /* its first */
    const char *flaw;
    bool opaque;     /* it computes where it jumps to, so any of its instructions may be a target */
    bool has_labels; /* a pointer may lead into the middle of it */
    bool has_tables; /* and so may a table of offsets */
    bool restarts;   /* one of its tables leads to its first instruction, which is then the head of a loop */
};

struct reference {
    uint64_t from, to;
    enum reference_kind kind;
    enum instruction_kind use;
};

struct indirect_jump {
    uint64_t address;
    struct jump_origin origin;
};

struct syscall_site {
    uint64_t address;
    long number; /* -1 if it is not a constant */
};

struct stack_site {
    uint64_t address;
    enum stack_move move;
};

struct flow {
    struct elf_file *file;
    struct code_map code;
    VEC(struct piece) pieces;       /* by address */
    VEC(struct function) functions; /* by address */
    /* By the address of the instruction. */
    VEC(struct reference) references;
    VEC(struct indirect_jump) jumps;
    VEC(struct syscall_site) syscalls;
    VEC(struct stack_site) stack_sites;
    uint8_t *own_bytes; /* a copy, if the code is in several segments */
};

/* `file` must outlive the flow. */
MUST_CHECK struct error *flow_create(struct elf_file *file, struct flow **flow);
void flow_destroy(struct flow *flow);

/* The function that holds `address` in any of its pieces, or NULL. */
const struct function *flow_function_at(const struct flow *flow, uint64_t address);

static inline const struct piece *flow_next_piece(const struct flow *flow, const struct piece *piece)
{
    return piece->next ? &flow->pieces.items[piece->next - 1] : NULL;
}

static inline const struct piece *flow_first_piece(const struct flow *flow, const struct function *function)
{
    return &flow->pieces.items[function->piece];
}

/* The function's first instruction after a landing mark. */
uint64_t flow_entry(const struct flow *flow, const struct function *function);
/* Whether `table` is an array of pointers to the function's own labels. */
bool flow_is_label_table(const struct flow *flow, const struct function *function, uint64_t table);

/* Where a call or jump to `address` really leads, if that is a PLT stub: the relocation of its slot. Else NULL. */
const struct relocation *flow_stub_target(const struct flow *flow, uint64_t address);
/* The relocation of `slot`, if only the loader ever sets that word. Else NULL. */
const struct relocation *flow_slot_target(const struct flow *flow, uint64_t slot);

/* Appends the functions that an IFUNC's resolver may choose. False if it may also choose code outside the file. */
bool flow_ifunc_choices(const struct flow *flow, uint64_t resolver, u64_vec *choices);
