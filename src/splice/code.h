/* A file's code, with what is known about each byte of it. This is all that the planner sees. */
#pragma once

#include "arch/arch.h"

enum mark {
    MARK_START = 1,      /* an instruction starts here */
    MARK_TARGET = 2,     /* one of the edges leads here */
    MARK_PINNED = 4,     /* control may come here in a way that cannot be patched */
    MARK_PADDING = 8,    /* never run, so free for use */
    MARK_FORBIDDEN = 16, /* must be left as it is */
    MARK_BREAK = 32,     /* the instruction before this byte does not run into it */
    MARK_CALLED = 64,
    MARK_NAMED = 128, /* an instruction or a word of data holds this address */
};

/* A direct branch, jump or call, as offsets in the code. */
struct edge {
    uint32_t from, to;
};

struct code_map {
    struct span span;
    const uint8_t *bytes;
    uint8_t *marks;
    VEC(struct edge) edges;
};

static inline uint8_t code_marks(const struct code_map *code, uint64_t address)
{
    return span_holds(code->span, address) ? code->marks[address - code->span.start] : MARK_FORBIDDEN;
}

static inline void code_mark(struct code_map *code, uint64_t address, uint8_t marks)
{
    if (span_holds(code->span, address))
        code->marks[address - code->span.start] |= marks;
}

static inline void code_mark_span(struct code_map *code, struct span span, uint8_t marks)
{
    for (uint64_t at = MAX(span.start, code->span.start); at < MIN(span.end, code->span.end); at++)
        code->marks[at - code->span.start] |= marks;
}

/* The instruction at `address`, which must end by `limit`. */
static inline bool code_decode(const struct code_map *code, uint64_t address, uint64_t limit,
                               struct instruction *instruction)
{
    limit = MIN(limit, code->span.end);
    return address >= code->span.start && address < limit &&
           arch_decode(code->bytes + (address - code->span.start), limit - address, address, instruction);
}

/* The instruction that ends at `address`. */
static inline bool code_decode_before(const struct code_map *code, uint64_t address, struct instruction *instruction)
{
    for (uint64_t length = 1; length <= ARCH_LONGEST_INSTRUCTION; length++)
        if (code_marks(code, address - length) & MARK_START)
            return code_decode(code, address - length, address, instruction) && instruction->length == length;
    return false;
}
