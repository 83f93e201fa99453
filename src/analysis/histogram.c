#include "analysis/histogram.h"

enum {
    BUCKETS = 1 << HISTOGRAM_BITS
};

uint64_t *histogram_add_octave(struct histogram *histogram, unsigned octave)
{
    if (!histogram->octaves)
        histogram->octaves = NEW_ARRAY(uint64_t *, HISTOGRAM_OCTAVES);
    return histogram->octaves[octave] = NEW_ARRAY(uint64_t, BUCKETS);
}

static uint64_t middle_of(unsigned octave, uint64_t bucket)
{
    if (!octave)
        return bucket;
    return ((BUCKETS + bucket) << (octave - 1)) + (UINT64_C(1) << (octave - 1)) / 2;
}

uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent)
{
    uint64_t rank = ((unsigned __int128)histogram->count * percent + 99) / 100, seen = 0;
    for (unsigned octave = 0; rank < histogram->count && octave < HISTOGRAM_OCTAVES; octave++)
        for (unsigned bucket = 0; histogram->octaves[octave] && bucket < BUCKETS; bucket++)
            if ((seen += histogram->octaves[octave][bucket]) >= MAX(rank, 1))
                return MIN(middle_of(octave, bucket), histogram->max);
    return histogram->max;
}

void histogram_deinit(struct histogram *histogram)
{
    for (unsigned octave = 0; histogram->octaves && octave < HISTOGRAM_OCTAVES; octave++)
        free(histogram->octaves[octave]);
    free(histogram->octaves);
    *histogram = (struct histogram){0};
}
