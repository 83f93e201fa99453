/* Percentiles, against those of the sorted values. */
#include "analysis/histogram.h"
#include "support/unit.h"
#include "symbols/sort.h"

TEST(percentiles_are_within_the_stated_error)
{
    uint64_t seed = 1;
    for (int round = 0; round < 200; round++) {
        CLEANUP(histogram_deinit) struct histogram histogram = {0};
        AUTO_VEC u64_vec values = {0};
        for (uint64_t left = 1 + random_below(&seed, 500); left; left--) {
            vec_push(&values, random_next(&seed) >> random_below(&seed, 64));
            histogram_add(&histogram, *vec_last(&values));
        }
        vec_sort_by_key(&values);
        for (unsigned percent = 1; percent <= 100; percent++) {
            uint64_t exact = values.items[(values.count * percent + 99) / 100 - 1];
            uint64_t given = histogram_percentile(&histogram, percent);
            assert_true(MAX(exact, given) - MIN(exact, given) <= exact / 64);
        }
    }
}

TEST(no_values_and_the_largest)
{
    CLEANUP(histogram_deinit) struct histogram histogram = {0};
    assert_int_equal(histogram_percentile(&histogram, 50), 0);
    histogram_add(&histogram, UINT64_MAX);
    assert_int_equal(histogram_percentile(&histogram, 50), UINT64_MAX);
}

RUN_TESTS(cmocka_unit_test(percentiles_are_within_the_stated_error), cmocka_unit_test(no_values_and_the_largest))
