/* How functions and modules are named on the command line. */
#include "probe/pattern.h"
#include "support/unit.h"

static bool names(const char *text, const char *symbol, const char *old_version)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct pattern pattern;
    assert_succeeds(pattern_parse(&pattern, text, &arena));
    return pattern_matches_name(&pattern, symbol, old_version);
}

static bool covers(const char *text, const char *path)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct pattern pattern;
    assert_succeeds(pattern_parse(&pattern, text, &arena));
    return pattern_covers_module(&pattern, path, NULL, false);
}

TEST(names_that_match)
{
    static const char *const pairs[][2] = {
        {"read", "read"},
        {"re?d*", "readv"},
        {"libc:read", "read"},
        {"work", "work.constprop.0"},
        {"ns::f", "_ZN2ns1fEi"},
        {"ns::f(int)", "_ZN2ns1fEi"},
        {"ns::*", "_ZN2ns1fEi"},
        {"app:ns::f", "_ZN2ns1fEi"},
        {"ns::f", "_ZN2ns1fIiEEvT_"},
        {"ns::f<int>", "_ZN2ns1fIiEEvT_"},
        {"f", "_Z1fB5cxx11v"},
        {"f[abi:cxx11]", "_Z1fB5cxx11v"},
        {"A::operator[]", "_ZN1AixEi"},
        {"A::operator()", "_ZN1AclEv"},
        {"A::operator<", "_ZN1AltERKS_"},
        {"A::operator*", "_ZN1AdeEv"},
        {"A::~A", "_ZN1AD2Ev"},
        {"operator new", "_Znwm"},
        {"operator new[]", "_Znam"},
        {"operator delete[]", "_ZdaPv"},
        {"f(char const*)", "_Z1fPKc"},
        {"(anonymous namespace)::f", "_ZN12_GLOBAL__N_11fEv"},
        {"(anonymous namespace)::*", "_ZN12_GLOBAL__N_11fEv"},
        {"ns::f(*)", "_ZN2ns1fEi"},
        {"app::work", "_ZN3app4work17h0123456789abcdefE"},
        {"A::operator()*", "_ZN1AclEv"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (!names(pairs[i][0], pairs[i][1], NULL))
            fail_msg("%s does not match %s", pairs[i][0], pairs[i][1]);
    assert_true(names("memcpy@GLIBC_2.2.5", "memcpy", "GLIBC_2.2.5"));
}

TEST(names_that_do_not)
{
    static const char *const pairs[][2] = {
        {"read", "readv"},
        {"work", "work.cold"},
        {"f", "_ZN2ns1fEi"},
        {"ns::f(long)", "_ZN2ns1fEi"},
        {"f(char*)", "_Z1fPcPc"},
        {"f(char*)", "_Z1fPPc"},
        {"A::operator<", "_ZN1AlsEi"},
        {"memcpy@GLIBC_2.2.5", "memcpy"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (names(pairs[i][0], pairs[i][1], NULL))
            fail_msg("%s matches %s", pairs[i][0], pairs[i][1]);
}

TEST(modules)
{
    assert_true(covers("libc:*", "/lib/libc.so.6") && covers("c:*", "/lib/libc.so.6") &&
                covers("*:*", "/lib/libc.so.6"));
    assert_true(covers("libruby:*", "/lib/libruby-3.1.so.3.1.2") && covers("libstdc++:*", "/lib/libstdc++.so.6.0.30"));
    assert_true(covers("libc:*", "/lib/ld-musl-x86_64.so.1") && covers("read", "/lib/libc.so.6"));
    assert_false(covers("libc:*", "/lib/libcrypto.so.3") || covers("read*", "/lib/libc.so.6"));
    assert_false(covers("python3.1:*", "/bin/python3.11"));
}

TEST(addresses_and_mistakes)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct pattern pattern;
    assert_succeeds(pattern_parse(&pattern, "libstdc++.so.6+0x1a0", &arena));
    assert_string_equal(pattern.module, "libstdc++.so.6");
    assert_int_equal(pattern.address, 0x1a0);
    assert_fails_with(pattern_parse(&pattern, "libc:", &arena), "names no function");
    assert_fails_with(pattern_parse(&pattern, "", &arena), "names no function");
}

RUN_TESTS(cmocka_unit_test(names_that_match), cmocka_unit_test(names_that_do_not), cmocka_unit_test(modules),
          cmocka_unit_test(addresses_and_mistakes))
