#include "arch/x86_64/shapes.h"

enum {
    MOST_NODES = 1 << 13,
    LENGTH_BITS = 4
};

/* A shape, or with a length of 0 the index of the next node; all zeroes if there is neither. */
union entry {
    struct shape shape;
    struct {
        uint32_t length : LENGTH_BITS, next : 32 - LENGTH_BITS;
    };
};

static union entry nodes[MOST_NODES][256];
static uint32_t node_count = 1;

void shapes_remember(const uint8_t *bytes, size_t count, struct shape shape)
{
    union entry *entry = &nodes[0][bytes[0]];
    for (size_t i = 1; i < count; i++) {
        if (entry->length || (!entry->next && node_count == MOST_NODES))
            return;
        if (!entry->next)
            entry->next = node_count++;
        entry = &nodes[entry->next][bytes[i]];
    }
    if (!entry->length && !entry->next)
        entry->shape = shape;
}

bool shapes_recall(const uint8_t *bytes, size_t available, struct shape *shape)
{
    for (size_t i = 0, node = 0; i < available; i++) {
        union entry entry = nodes[node][bytes[i]];
        *shape = entry.shape;
        if (entry.length || !entry.next)
            return entry.length;
        node = entry.next;
    }
    return false;
}
