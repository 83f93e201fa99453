/* Remembers what instructions are like. All that control flow needs, but for one number, is settled by an
 * instruction's first bytes, and a million instructions have only some thousand such beginnings. Looking them up in a
 * trie is several times as fast as decoding. */
#pragma once

#include "base/memory.h"

/* As in struct instruction. */
struct shape {
    uint32_t length : 4; /* never 0 */
    uint32_t kind : 4, reference_kind : 2;
    uint32_t movable : 1, padding : 1, landing_mark : 1, loads_stack : 1;
    uint32_t number_offset : 4, number_size : 4, number_signed : 1; /* its target or reference, if it has one */
};

/* `shape` holds for all that starts with these `count` bytes. It is dropped if the trie is full. */
void shapes_remember(const uint8_t *bytes, size_t count, struct shape shape);
bool shapes_recall(const uint8_t *bytes, size_t available, struct shape *shape);
