/* A stable radix sort, several times as fast as qsort() on the tables of a large program. */
#pragma once

#include "base/vec.h"

/* Each item starts with its key, a uint64_t, and `size` is a multiple of 8. There are fewer than 2^32 items. */
void sort_by_key(void *items, size_t count, size_t size);

#define vec_sort_by_key(vec) sort_by_key((vec)->items, (vec)->count, sizeof(*(vec)->items))
