/* A growable array of any type. All zeroes is an empty one. Growing moves the items. */
#pragma once

#include <string.h>

#include "base/memory.h"

#define VEC(type)        \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

typedef VEC(uint8_t) byte_vec;
typedef VEC(uint32_t) u32_vec;
typedef VEC(uint64_t) u64_vec;
typedef VEC(const char *) string_vec;

/* `items` is the first member, so freeing what the vector's address points to frees them. */
#define AUTO_VEC CLEANUP(free_pointee)

#define vec_reserve(vec, wanted)                                                             \
    do {                                                                                     \
        size_t wanted_ = (wanted);                                                           \
        if (__builtin_expect(wanted_ > (vec)->capacity || !(vec)->items, 0)) {               \
            (vec)->capacity = MAX(wanted_, 2 * (vec)->capacity + 4);                         \
            (vec)->items = reallocate((vec)->items, (vec)->capacity, sizeof(*(vec)->items)); \
        }                                                                                    \
    } while (0)

/* Variadic so that the item may be a compound literal. */
#define vec_push(vec, ...)                               \
    do {                                                 \
        __typeof__(*(vec)->items) item_ = (__VA_ARGS__); \
        vec_reserve(vec, (vec)->count + 1);              \
        (vec)->items[(vec)->count++] = item_;            \
    } while (0)

#define vec_append(vec, source, length)                                                   \
    do {                                                                                  \
        size_t length_ = (length);                                                        \
        vec_reserve(vec, (vec)->count + length_);                                         \
        if (length_)                                                                      \
            memcpy((vec)->items + (vec)->count, source, length_ * sizeof(*(vec)->items)); \
        (vec)->count += length_;                                                          \
    } while (0)

#define vec_last(vec) (&(vec)->items[(vec)->count - 1])

/* Does not keep the order. */
#define vec_remove(vec, index) ((vec)->items[index] = (vec)->items[--(vec)->count])

/* Declares `item`, a pointer to each item in turn. The vector must not grow meanwhile. */
#define vec_each(item, vec) \
    for (__typeof__(*(vec)->items) *item = (vec)->items; item && item < (vec)->items + (vec)->count; item++)

#define vec_sort(vec, compare)                                                 \
    do {                                                                       \
        if ((vec)->count > 1)                                                  \
            qsort((vec)->items, (vec)->count, sizeof(*(vec)->items), compare); \
    } while (0)

/* In anything with `items` and `count` that is sorted by `.member`: the first index where that is at least `key`. */
#define vec_lower_bound(vec, member, key)             \
    ({                                                \
        size_t low_ = 0, high_ = (vec)->count;        \
        while (low_ < high_) {                        \
            size_t middle_ = (low_ + high_) / 2;      \
            if ((vec)->items[middle_].member < (key)) \
                low_ = middle_ + 1;                   \
            else                                      \
                high_ = middle_;                      \
        }                                             \
        low_;                                         \
    })

/* In the same, sorted by `.start` with no overlaps: the item whose [start, end) holds `address`, or NULL. */
#define vec_find_range(vec, address)                                                             \
    ({                                                                                           \
        size_t after_ = vec_lower_bound(vec, start, (address) + 1);                              \
        (after_ && (address) < (vec)->items[after_ - 1].end) ? &(vec)->items[after_ - 1] : NULL; \
    })

#define vec_free(vec) (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

/* The addresses from `start` up to, but without, `end`. */
struct span {
    uint64_t start, end;
};
typedef VEC(struct span) span_vec;

static inline bool span_holds(struct span span, uint64_t address)
{
    return address >= span.start && address < span.end;
}
