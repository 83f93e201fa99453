/* Counts durations in bounded memory. Each power of two has 32 buckets, so a percentile is off by 1.6% at most, and
 * values under 64 are exact. All zeroes is an empty histogram. */
#pragma once

#include "base/memory.h"

enum {
    HISTOGRAM_BITS = 5,
    HISTOGRAM_OCTAVES = 64 - HISTOGRAM_BITS + 1
};

struct histogram {
    uint64_t count, max;
    uint64_t **octaves; /* each made when it is first used */
};

uint64_t *histogram_add_octave(struct histogram *histogram, unsigned octave);

static inline void histogram_add_many(struct histogram *histogram, uint64_t value, uint64_t times)
{
    unsigned octave = value >> HISTOGRAM_BITS ? 64 - HISTOGRAM_BITS - __builtin_clzll(value) : 0;
    uint64_t *buckets = histogram->octaves ? histogram->octaves[octave] : NULL;
    buckets = buckets ? buckets : histogram_add_octave(histogram, octave);
    buckets[(value >> (octave - (octave > 0))) % (1 << HISTOGRAM_BITS)] += times;
    histogram->count += times;
    histogram->max = MAX(histogram->max, value);
}

static inline void histogram_add(struct histogram *histogram, uint64_t value)
{
    histogram_add_many(histogram, value, 1);
}

/* The smallest value that at least `percent` in a hundred do not exceed. 0 if there are none. */
uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent);
void histogram_deinit(struct histogram *histogram);
