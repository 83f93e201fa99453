/* Growing strings, numbers, and durations in both directions. */
#include <inttypes.h>

#include "base/clock.h"
#include "support/unit.h"

TEST(formatting_works_at_every_length)
{
    AUTO_TEXT struct text text = {0};
    for (int width = 1; width < 300; width++) {
        size_t before = text.count;
        text_add_format(&text, "%*d", width, 7);
        assert_int_equal(text.count, before + width);
        assert_int_equal(*vec_last(&text), '7');
        assert_int_equal(strlen(text_string(&text)), text.count);
    }
    free(text_take(&text));
    assert_string_equal(text_string(&text), "");
}

TEST(numbers_agree_with_printf)
{
    uint64_t seed = 1;
    for (int round = 0; round < 10000; round++) {
        uint64_t number = round ? random_next(&seed) >> random_below(&seed, 64) : UINT64_MAX;
        int width = (int)random_below(&seed, 25);
        AUTO_TEXT struct text text = {0};
        AUTO_FREE char *expected = format_string("%*" PRIu64, width, number);
        text_add_number(&text, number, width);
        assert_string_equal(text_string(&text), expected);
    }
}

TEST(durations_keep_three_digits)
{
    static const struct {
        uint64_t ns;
        const char *shown;
    } cases[] = {
        {0, "0 ns"},
        {999, "999 ns"},
        {1000, "1.00 us"},
        {1245, "1.25 us"},
        {9995, "10.0 us"},
        {999499, "999 us"},
        {999500, "1.00 ms"},
        {40100000, "40.1 ms"},
        {2 * SECOND, "2.00 s"},
        {3600 * SECOND, "3600 s"},
        {UINT64_MAX, "18446744074 s"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_TEXT struct text text = {0};
        text_add_duration(&text, cases[i].ns, 0);
        assert_string_equal(text_string(&text), cases[i].shown);
    }
}

TEST(a_shown_duration_reads_back_within_its_rounding)
{
    uint64_t seed = 2;
    for (int round = 0; round < 10000; round++) {
        uint64_t ns = random_next(&seed) >> (8 + random_below(&seed, 56)), back = 0;
        AUTO_TEXT struct text text = {0};
        text_add_duration(&text, ns, 0);
        const char *shown = text_string(&text), *space = strchr(shown, ' ');
        AUTO_FREE char *joined = format_string("%.*s%s", (int)(space - shown), shown, space + 1);
        assert_succeeds(parse_duration(joined, &back));
        assert_true(MAX(ns, back) - MIN(ns, back) <= ns / 199);
    }
}

TEST(durations_take_every_unit)
{
    static const struct {
        const char *text;
        uint64_t ns;
    } cases[] = {{"7ns", 7},        {"1.5us", 1500},      {"2ms", 2 * MILLISECOND}, {".25s", SECOND / 4},
                 {"3", 3 * SECOND}, {"2m", 120 * SECOND}, {"1h", 3600 * SECOND},    {"0", 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t ns = 1;
        assert_succeeds(parse_duration(cases[i].text, &ns));
        assert_int_equal(ns, cases[i].ns);
    }
}

TEST(other_text_is_no_duration)
{
    static const char *const cases[] = {"",    "s",    ".",   "-1s", "+1s",   " 1s", "1 s",
                                        "1e3", "0x10", "inf", "nan", "1.2.3", "1d"};
    uint64_t ns;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails_with(parse_duration(cases[i], &ns), "is not a duration");
    assert_fails_with(parse_duration("99999999999999999999h", &ns), "too long");
}

/* The definition, as a recursion. */
static unsigned slow_distance(const char *a, const char *b)
{
    if (!*a || !*b)
        return strlen(a) + strlen(b);
    unsigned removal = slow_distance(a + 1, b) + 1, insertion = slow_distance(a, b + 1) + 1;
    unsigned change = slow_distance(a + 1, b + 1) + (*a != *b);
    unsigned swap = a[0] == b[1] && a[1] == b[0] ? slow_distance(a + 2, b + 2) + 1 : change;
    return MIN(MIN(removal, insertion), MIN(change, swap));
}

TEST(edit_distance_agrees_with_its_definition)
{
    uint64_t seed = 3;
    for (int round = 0; round < 2000; round++) {
        char words[2][8] = {{0}};
        for (int word = 0; word < 2; word++)
            for (size_t at = random_below(&seed, 6); at--;)
                words[word][at] = (char)('a' + random_below(&seed, 3));
        assert_int_equal(edit_distance(words[0], words[1]), slow_distance(words[0], words[1]));
    }
    AUTO_FREE char *endless = format_string("%1000s", "");
    assert_int_equal(edit_distance(endless, ""), 127);
}

TEST(ends_of_strings)
{
    assert_true(ends_with("libc.so", ".so") && ends_with("a", "") && !ends_with("so", ".so"));
    assert_string_equal(path_name("/usr/bin/env"), "env");
    assert_string_equal(path_name("env"), "env");
}

RUN_TESTS(cmocka_unit_test(formatting_works_at_every_length), cmocka_unit_test(numbers_agree_with_printf),
          cmocka_unit_test(durations_keep_three_digits),
          cmocka_unit_test(a_shown_duration_reads_back_within_its_rounding),
          cmocka_unit_test(durations_take_every_unit), cmocka_unit_test(other_text_is_no_duration),
          cmocka_unit_test(edit_distance_agrees_with_its_definition), cmocka_unit_test(ends_of_strings))
