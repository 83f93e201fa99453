/* Allocation that cannot fail, and clean-up by scope.
 *
 * Running out of memory ends sonde at once. That is safe, because a target must survive sonde's death at any
 * instruction anyway. A size that comes from a target has to be bounded before it gets here. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
/* Negative, zero or positive, as qsort() wants it. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
/* `unit` is a power of two. */
#define ROUND_DOWN(value, unit) ((value) & ~((uint64_t)(unit)-1))
#define ROUND_UP(value, unit) ROUND_DOWN((value) + (unit)-1, unit)

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))
#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(free_pointee)

/* Zeroed. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull, malloc));
void *reallocate(void *block, size_t count, size_t size) __attribute__((returns_nonnull));
char *duplicate(const char *string) __attribute__((returns_nonnull));

#define NEW(type) ((type *)allocate(1, sizeof(type)))
#define NEW_ARRAY(type, count) ((type *)allocate(count, sizeof(type)))

static inline void free_pointee(void *pointer)
{
    free(*(void **)pointer);
}

/* Moves a pointer out of a variable that is cleaned up by scope. */
#define TAKE(variable)                            \
    ({                                            \
        __typeof__(variable) taken_ = (variable); \
        (variable) = NULL;                        \
        taken_;                                   \
    })
