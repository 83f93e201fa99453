/* The map, the vector and the arena, each against a plain model. */
#include "base/arena.h"
#include "base/map.h"
#include "support/unit.h"

enum {
    KEYS = 200
};

static void assert_map_is(const struct map *map, const uint64_t *keys, const uint64_t *model)
{
    size_t count = 0;
    uint64_t sum = 0;
    for (size_t i = 0; i < KEYS; i++) {
        assert_int_equal(map_number(map, keys[i]), model[i]);
        count += model[i] != 0;
        sum += model[i] * keys[i];
    }
    assert_int_equal(map->count, count);
    map_each (entry, map) {
        count--;
        sum -= entry->number * entry->key;
    }
    assert_int_equal(count, 0);
    assert_int_equal(sum, 0);
}

TEST(map_agrees_with_an_array)
{
    for (uint64_t round = 0; round < 40; round++) {
        uint64_t seed = round, keys[KEYS], model[KEYS] = {0};
        /* Few keys keep the table small, so that runs wrap around its end. Key 0 is among them. */
        size_t used = 1 + random_below(&seed, round % 2 ? 12 : KEYS);
        for (size_t i = 0; i < KEYS; i++)
            keys[i] = i ? random_next(&seed) << 8 | i : 0;
        struct map map = {0};
        for (int step = 0; step < 1000; step++) {
            size_t i = random_below(&seed, used);
            model[i] = random_below(&seed, 3) ? random_next(&seed) | 1 : 0;
            if (model[i])
                map_set_number(&map, keys[i], model[i]);
            else
                map_remove(&map, keys[i]);
            assert_map_is(&map, keys, model);
        }
        map_deinit(&map);
    }
}

TEST(map_holds_pointers_and_starts_empty)
{
    struct map map = {0};
    assert_null(map_pointer(&map, 1));
    map_remove(&map, 1);
    map_set_pointer(&map, UINT64_MAX, &map);
    assert_ptr_equal(map_pointer(&map, UINT64_MAX), &map);
    map_deinit(&map);
    assert_null(map_pointer(&map, UINT64_MAX));
}

TEST(range_search_agrees_with_a_scan)
{
    for (uint64_t round = 0; round < 200; round++) {
        uint64_t seed = round, end = 0;
        AUTO_VEC span_vec spans = {0};
        for (size_t count = random_below(&seed, 10); count; count--) {
            uint64_t start = end + random_below(&seed, 3);
            end = start + 1 + random_below(&seed, 4);
            vec_push(&spans, (struct span){start, end});
        }
        for (uint64_t address = 0; address < end + 2; address++) {
            const struct span *expected = NULL;
            vec_each (span, &spans)
                if (span_holds(*span, address))
                    expected = span;
            assert_ptr_equal(vec_find_range(&spans, address), expected);
        }
    }
}

TEST(vector_can_push_its_own_item_while_it_grows)
{
    AUTO_VEC u64_vec numbers = {0};
    vec_push(&numbers, 7);
    for (int i = 0; i < 1000; i++)
        vec_push(&numbers, *vec_last(&numbers) + 1);
    assert_int_equal(*vec_last(&numbers), 1007);
    vec_remove(&numbers, 0);
    assert_int_equal(numbers.count, 1000);
    assert_int_equal(numbers.items[0], 1007);
}

TEST(arena_blocks_are_zeroed_aligned_and_apart)
{
    enum {
        BLOCKS = 300
    };
    struct arena arena = {0};
    uint8_t *blocks[BLOCKS];
    size_t sizes[BLOCKS];
    uint64_t seed = 1;
    for (size_t i = 0; i < BLOCKS; i++) {
        sizes[i] = random_below(&seed, i % 50 ? 2000 : 200000);
        blocks[i] = arena_allocate(&arena, sizes[i]);
        assert_int_equal((uintptr_t)blocks[i] % _Alignof(max_align_t), 0);
        for (size_t at = 0; at < sizes[i]; at++)
            assert_int_equal(blocks[i][at], 0);
        memset(blocks[i], (int)(i % 255 + 1), sizes[i]);
    }
    for (size_t i = 0; i < BLOCKS; i++)
        for (size_t at = 0; at < sizes[i]; at++)
            assert_int_equal(blocks[i][at], i % 255 + 1);
    assert_string_equal(arena_copy(&arena, "abcdef", 3), "abc");
    assert_string_equal(arena_format(&arena, "%s", ""), "");
    assert_string_equal(arena_format(&arena, "%d-%s", 4, "x"), "4-x");
    arena_deinit(&arena);
}

RUN_TESTS(cmocka_unit_test(map_agrees_with_an_array), cmocka_unit_test(map_holds_pointers_and_starts_empty),
          cmocka_unit_test(range_search_agrees_with_a_scan),
          cmocka_unit_test(vector_can_push_its_own_item_while_it_grows),
          cmocka_unit_test(arena_blocks_are_zeroed_aligned_and_apart))
