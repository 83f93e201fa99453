/* Names of C++ and Rust, compilers' suffixes, and names made to take for ever. */
#include "support/unit.h"
#include "symbols/demangle.h"

TEST(names_read_as_people_write_them)
{
    static const char *const cases[][3] = {
        {"_ZNK2ns4TypeIiE6methodEPKc", "ns::Type<int>::method(char const*) const", "ns::Type<int>::method"},
        {"_Z4packIJldEEviDpT_", "void pack<long, double>(int, long, double)", "pack<long, double>"},
        {"_ZL4stepi.isra.0.cold", "step(int).isra.0.cold", "step.isra.0.cold"},
        {"_ZN5plain5scale17h0123456789abcdefE", "plain::scale", "plain::scale"},
        {"_ZN1a13$LT$b..c$GT$x17h0123456789abcdefE.llvm.12", "a::<b::c>x.llvm.12", "a::<b::c>x.llvm.12"},
        {"_RNvCs1234_5plain5scale", "plain::scale", "plain::scale"},
        {"main", "main", "main"},
        {"_Znonsense", "_Znonsense", "_Znonsense"},
    };
    struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_string_equal(demangle(&arena, cases[i][0], DEMANGLE_FULL), cases[i][1]);
        assert_string_equal(demangle(&arena, cases[i][0], DEMANGLE_SHORT), cases[i][2]);
    }
    arena_deinit(&arena);
}

TEST(suffixes_are_told_from_dots_in_names)
{
    assert_string_equal(clone_suffix("step.part.1.cold"), ".part.1.cold");
    assert_string_equal(clone_suffix("_Z1fv.avx2"), ".avx2");
    assert_null(clone_suffix("runtime.part.Method"));
    assert_null(clone_suffix("_ZN8a..cold.17h0123456789abcdefE"));
    assert_null(clone_suffix(".cold"));
    assert_true(is_cold_name("step.cold") && is_cold_name("step.isra.0.cold.2"));
    assert_false(is_cold_name("step.isra.0") || is_cold_name("main.colder"));
}

/* Each level is a template whose two arguments are the level before: once spelt out, once as a substitution. */
static void add_doubling_type(struct text *name, int levels)
{
    for (int i = 0; i < levels; i++)
        text_add(name, "1aI");
    text_add(name, "1b");
    for (int i = 0; i < levels; i++) {
        int index = levels + i - 1;
        static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
        text_add_format(name, "S%c%c_E", digits[index / 36], digits[index % 36]);
    }
}

TEST(exponential_names_are_left_alone)
{
    static const char *const starts[] = {"_Z1f", "_Z1fDp"};
    struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        AUTO_TEXT struct text small = {0};
        text_add(&small, starts[i]);
        add_doubling_type(&small, 2);
        assert_non_null(strstr(demangle(&arena, text_string(&small), DEMANGLE_FULL), "a<a<b, b>, a<b, b> >"));
        AUTO_TEXT struct text huge = {0};
        text_add(&huge, starts[i]);
        add_doubling_type(&huge, 60);
        const char *name = text_string(&huge);
        assert_ptr_equal(demangle(&arena, name, DEMANGLE_FULL), name);
    }
    arena_deinit(&arena);
}

RUN_TESTS(cmocka_unit_test(names_read_as_people_write_them), cmocka_unit_test(suffixes_are_told_from_dots_in_names),
          cmocka_unit_test(exponential_names_are_left_alone))
