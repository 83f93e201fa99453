/* The steps of flow_create(), in their order. */
#pragma once

#include "splice/flow.h"

/* sweep.c: decodes a piece, and notes its instructions, edges and references. */
void sweep_piece(struct flow *flow, struct piece *piece, instruction_vec *run);
/* sweep.c: marks the padding in code that no piece covers, and protects all else there and all that it leads to. */
void sweep_gap(struct flow *flow, struct span gap);

/* targets.c: appends the addresses in the code that the file's data holds. */
void find_code_pointers(struct flow *flow, u64_vec *pointers);
/* discover.c: adds and sweeps a piece for each function that no sized range describes. */
void discover_functions(struct flow *flow, const u64_vec *pointers);
/* targets.c */
void mark_named_addresses(struct flow *flow, const u64_vec *pointers);
/* parts.c: groups the pieces into functions. */
void group_pieces(struct flow *flow);
/* targets.c: pins what is reached indirectly, and tells live code from padding and data. */
void mark_indirect_targets(struct flow *flow);
/* cancel.c: protects the code in which a C library cancels threads. */
void protect_cancellation(struct flow *flow);
/* cancel.c: protects the code that a thread runs after it has unmapped its own stack. */
void protect_stackless_code(struct flow *flow);

/* targets.c: the address that entry `index` of a table of 32-bit offsets from `base` leads to. */
bool read_table_entry(const struct flow *flow, uint64_t table, uint64_t base, uint64_t index, uint64_t *target);
