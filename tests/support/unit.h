/* cmocka, and what the unit tests share: seeded random numbers, and assertions about errors. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"
#include "base/text.h"

/* Opens the definition of a test. */
#define TEST(name) static void name(__attribute__((unused)) void **state)

/* Defines main(). The arguments are cmocka_unit_test(NAME), once for each test. */
#define RUN_TESTS(...)                                         \
    int main(void)                                             \
    {                                                          \
        const struct CMUnitTest tests[] = {__VA_ARGS__};       \
        return cmocka_run_group_tests(tests, NULL, NULL) != 0; \
    }

/* SplitMix64. Any value of `*seed` will do. */
static inline uint64_t random_next(uint64_t *seed)
{
    uint64_t mixed = *seed += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
}

static inline uint64_t random_below(uint64_t *seed, uint64_t bound)
{
    return random_next(seed) % bound;
}

#define assert_succeeds(call)                \
    do {                                     \
        struct error *error_ = (call);       \
        if (error_)                          \
            fail_msg("%s", error_->message); \
    } while (0)

/* The call fails, with `part` in its message or in one of its remedies. */
#define assert_fails_with(call, part)                                             \
    do {                                                                          \
        AUTO_FREE char *said_ = error_take_text(call);                            \
        if (!strstr(said_, part))                                                 \
            fail_msg("expected an error with \"%s\", got \"%s\"", (part), said_); \
    } while (0)

/* Frees `error`. The caller frees the result, which is empty for NULL. */
static inline char *error_take_text(struct error *error)
{
    struct text text = {0};
    if (error) {
        text_add(&text, error->message);
        vec_each (remedy, &error->remedies)
            text_add_format(&text, "\n%s", *remedy);
    }
    error_free(error);
    return text_take(&text);
}
