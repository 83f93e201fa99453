/* The stack walker on made-up stacks, and perf maps. */
#include "runtime/walk.h"
#include "support/unit.h"
#include "symbols/perf_map.h"

enum {
    STACK = 0x10000,
    WORDS = 64,
    /* Each kind of code fills 0x100 addresses. */
    PLAIN = 0x100,
    FRAMED = 0x200,
    BARE = 0x300,
    FIRST = 0x400,
    NO_CODE = 0x500,
};

#define AT_CFA(distance)                                              \
    {                                                                 \
        .offset = (distance), .base = UNWIND_BASE_CFA, .loaded = true \
    }

static const struct unwind_rule plain = {
    .kind = UNWIND_CALL, .changed = 1 << UNWIND_PC, .cfa = {16, UNWIND_SP}, .registers[UNWIND_PC] = AT_CFA(-8)};
static const struct unwind_rule framed = {.kind = UNWIND_CALL,
                                          .changed = 1 << UNWIND_PC | 1 << UNWIND_FP,
                                          .cfa = {16, UNWIND_FP},
                                          .registers = {[UNWIND_FP] = AT_CFA(-16), [UNWIND_PC] = AT_CFA(-8)}};
static const struct unwind_rule first = {.kind = UNWIND_OUTERMOST};

static bool find(void *context, uint64_t address, const struct unwind_rule **rule)
{
    static const struct unwind_rule *const rules[] = {NULL, &plain, &framed, NULL, &first};
    (void)context;
    *rule = address < NO_CODE ? rules[address / PLAIN] : NULL;
    return address >= PLAIN && address < NO_CODE;
}

static bool read_word(void *context, uint64_t address, uint64_t *word)
{
    uint64_t index = (address - STACK) / 8;
    *word = index < WORDS ? ((const uint64_t *)context)[index] : 0;
    return index < WORDS;
}

/* `fp` 0 is unknown. */
static enum walk_end walk_from(uint64_t pc, uint64_t fp, uint64_t *stack, uint64_t *addresses, size_t *count)
{
    struct walk walk = {0};
    walk_set(&walk, UNWIND_PC, pc);
    walk_set(&walk, UNWIND_SP, STACK);
    if (fp)
        walk_set(&walk, UNWIND_FP, fp);
    *count = 0;
    return walk_stack(&walk, &(struct walk_source){find, read_word, stack}, addresses, WORDS, count);
}

TEST(rules_and_frame_pointers_mix)
{
    uint64_t stack[WORDS] = {0, BARE + 9, 0, STACK + 8 * 6, FRAMED + 9, 0, 0, FIRST + 9}, addresses[WORDS];
    const uint64_t wanted[] = {PLAIN + 1, BARE + 8, FRAMED + 8, FIRST + 8};
    size_t count;
    assert_int_equal(walk_from(PLAIN + 1, STACK + 8 * 3, stack, addresses, &count), WALK_WHOLE);
    assert_int_equal(count, COUNT_OF(wanted));
    assert_memory_equal(addresses, wanted, sizeof wanted);
}

TEST(each_failure_has_its_cause)
{
    uint64_t stack[WORDS] = {STACK, FRAMED + 9, 0, NO_CODE + 9}, addresses[WORDS];
    size_t count;
    assert_int_equal(walk_from(FRAMED, 0, stack, addresses, &count), WALK_NO_REGISTER);
    assert_int_equal(walk_from(FRAMED, STACK, stack, addresses, &count), WALK_ASTRAY); /* a loop */
    assert_int_equal(walk_from(FRAMED, STACK + 16, stack, addresses, &count), WALK_ASTRAY);
    assert_int_equal(walk_from(FRAMED, 2 * STACK, stack, addresses, &count), WALK_UNREADABLE);
    assert_int_equal(walk_from(BARE, 8, stack, addresses, &count), WALK_NO_RULE);
}

TEST(noise_yields_only_code)
{
    uint64_t seed = 1, stack[WORDS], addresses[WORDS];
    for (int round = 0; round < 20000; round++) {
        for (size_t i = 0; i < WORDS; i++)
            stack[i] = random_below(&seed, 2) ? STACK + 8 * random_below(&seed, WORDS) : random_below(&seed, NO_CODE);
        size_t count;
        walk_from(PLAIN + random_below(&seed, FIRST), stack[0], stack, addresses, &count);
        assert_in_range(count, 1, WORDS);
        for (size_t i = 0; i < count; i++)
            assert_in_range(addresses[i], PLAIN, NO_CODE - 1);
    }
}

TEST(later_lines_of_a_perf_map_hide_earlier_ones)
{
    static const char lines[] =
        "ff0 2000 old name\nnonsense\nffffffffffffffff 10 wraps\n0x2000 0x10 new\n5000 10 unfini";
    struct perf_map map = {0};
    assert_int_equal(perf_map_parse(&map, lines, strlen(lines)), strrchr(lines, '\n') + 1 - lines);
    assert_string_equal(perf_map_find(&map, 0x200f)->name, "new");
    assert_string_equal(perf_map_find(&map, 0x2010)->name, "old name");
    assert_null(perf_map_find(&map, 0x2ff0));
    assert_null(perf_map_find(&map, 0x5000));
    assert_null(perf_map_find(&map, UINT64_MAX));
    perf_map_deinit(&map);
}

RUN_TESTS(cmocka_unit_test(rules_and_frame_pointers_mix), cmocka_unit_test(each_failure_has_its_cause),
          cmocka_unit_test(noise_yields_only_code), cmocka_unit_test(later_lines_of_a_perf_map_hide_earlier_ones))
