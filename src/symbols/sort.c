/* Sorts indices a digit at a time, and moves each item once at the end. */
#include "symbols/sort.h"

enum {
    DIGIT_BITS = 11,
    DIGIT_MASK = (1 << DIGIT_BITS) - 1
};

static void sort_digit(const uint64_t *keys, const uint32_t *from, uint32_t *to, size_t count, unsigned shift)
{
    uint32_t places[DIGIT_MASK + 2] = {0};
    for (size_t i = 0; i < count; i++)
        places[(keys[i] >> shift & DIGIT_MASK) + 1]++;
    for (size_t digit = 1; digit <= DIGIT_MASK; digit++)
        places[digit] += places[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[places[keys[from[i]] >> shift & DIGIT_MASK]++] = from[i];
}

/* Follows each cycle of `order`, which it uses up. */
static void permute(char *items, uint32_t *order, size_t count, size_t size)
{
    AUTO_FREE char *held = allocate(1, size);
    for (size_t first = 0; first < count; first++) {
        if (order[first] == first)
            continue;
        memcpy(held, items + first * size, size);
        for (size_t to = first, from; order[to] != to; to = from) {
            from = order[to];
            order[to] = to;
            memcpy(items + to * size, from == first ? held : items + from * size, size);
        }
    }
}

void sort_by_key(void *items, size_t count, size_t size)
{
    const uint64_t *words = items;
    size_t stride = size / sizeof *words, sorted = 1;
    while (sorted < count && words[(sorted - 1) * stride] <= words[sorted * stride])
        sorted++;
    if (sorted >= count)
        return;

    AUTO_FREE uint64_t *keys = NEW_ARRAY(uint64_t, count);
    AUTO_FREE uint32_t *order = NEW_ARRAY(uint32_t, count);
    AUTO_FREE uint32_t *spare = NEW_ARRAY(uint32_t, count);
    uint64_t varying = 0;
    for (size_t i = 0; i < count; i++) {
        keys[i] = words[i * stride];
        order[i] = i;
        varying |= keys[i] ^ keys[0];
    }
    for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
        if (!(varying >> shift & DIGIT_MASK))
            continue;
        sort_digit(keys, order, spare, count, shift);
        uint32_t *done = spare;
        spare = order;
        order = done;
    }
    permute(items, order, count, size);
}
