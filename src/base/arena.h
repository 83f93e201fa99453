/* Many small allocations that are freed together. All zeroes is an empty arena. */
#pragma once

#include "base/memory.h"

struct arena {
    struct arena_block *newest;
};

/* Zeroed, and aligned for any type. */
void *arena_allocate(struct arena *arena, size_t size) __attribute__((returns_nonnull));
/* A terminated copy of `length` bytes. */
char *arena_copy(struct arena *arena, const char *bytes, size_t length) __attribute__((returns_nonnull));
char *arena_format(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3) __attribute__((returns_nonnull));
void arena_deinit(struct arena *arena);
