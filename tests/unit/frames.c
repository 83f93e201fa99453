/* The pairing of entries with exits, on made-up events. */
#include "analysis/calls.h"
#include "support/unit.h"

enum {
    A,
    B,
    C,
    FUNCTIONS,
    THREADS = 3,
    TOP = 1 << 30,
};

struct bench {
    struct catalog catalog;
    struct calls *calls;
    struct event_thread threads[THREADS];
    uint64_t now_ns;
    size_t rows;
};

static void count_row(void *context, const struct tree_row *row)
{
    assert_true(row->kind != ROW_LEAF || row->function < FUNCTIONS);
    ((struct bench *)context)->rows++;
}

/* Each event comes 10 ns after the one before. */
static void send(struct bench *bench, size_t thread, enum event_kind kind, uint32_t function, uint64_t sp,
                 uint64_t number)
{
    struct event_detail detail = {.number = number, .container = number % FUNCTIONS, .bytes = "a\nb", .size = 3};
    struct event event = {kind, function, bench->now_ns += 10, sp, &bench->threads[thread], &detail};
    struct event_sink sink = calls_sink(bench->calls);
    sink.take(sink.context, &event, 1);
}

static void begin(struct bench *bench, struct call_options options)
{
    *bench = (struct bench){0};
    for (int i = 0; i < FUNCTIONS; i++)
        catalog_add_function(&bench->catalog, (struct traced_function){"f", "m", .has_variants = i == C});
    options.context = bench;
    bench->calls = calls_create(&bench->catalog, options);
    for (size_t i = 0; i < THREADS; i++)
        send(bench, i, EVENT_THREAD_BEGINS, NO_FUNCTION, 0, 0);
}

/* Every call must have ended in exactly one way. */
static void end(struct bench *bench)
{
    for (size_t i = 0; i < THREADS; i++)
        send(bench, i, EVENT_THREAD_ENDS, NO_FUNCTION, 0, 0);
    calls_finish(bench->calls, bench->now_ns);
    vec_each (totals, calls_summary(bench->calls)) {
        uint64_t ended = 0;
        for (int ending = 0; ending < ENDINGS; ending++)
            ended += totals->endings[ending];
        assert_int_equal(ended, totals->calls);
        assert_true(totals->self_ns <= THREADS * bench->now_ns);
    }
    calls_destroy(bench->calls);
    catalog_deinit(&bench->catalog);
}

#define BENCH                        \
    CLEANUP(end) struct bench bench; \
    begin(&bench, (struct call_options){0})
#define AT(kind, function, depth) send(&bench, 0, EVENT_##kind, function, TOP - (depth), 0)
#define TOTALS(function) (calls_summary(bench.calls)->items[function])

TEST(recursion_counts_its_time_once)
{
    BENCH;
    AT(ENTER, A, 0), AT(ENTER, A, 16), AT(ENTER, B, 32), AT(RETURN, B, 32), AT(RETURN, A, 16), AT(RETURN, A, 0);
    assert_true(TOTALS(A).calls == 2 && TOTALS(A).total_ns == 50 && TOTALS(A).self_ns == 40);
}

TEST(a_tail_call_lasts_until_its_target_returns)
{
    BENCH;
    AT(ENTER, A, 0), AT(TAIL_JUMP, A, 0), AT(TAIL_JUMP, NO_FUNCTION, 0), AT(ENTER, B, 0), AT(RETURN, B, 0);
    assert_true(TOTALS(A).total_ns == 40 && TOTALS(A).endings[ENDED_BY_RETURN] == 1 && TOTALS(B).total_ns == 10);
}

TEST(lazy_binding_does_not_end_a_tail_call)
{
    BENCH;
    AT(ENTER, A, 0), AT(TAIL_JUMP, A, 0), AT(ENTER, B, 16), AT(JUMP_AWAY, B, 0), AT(RETURN, NO_FUNCTION, 0);
    assert_true(TOTALS(A).endings[ENDED_BY_RETURN] == 1 && TOTALS(B).endings[ENDED_BY_JUMP] == 1);
}

TEST(an_outer_exit_unwinds_the_inner_frames)
{
    BENCH;
    AT(ENTER, A, 0), AT(ENTER, B, 16), AT(ENTER, A, 32), AT(RETURN, A, 0);
    assert_true(TOTALS(A).endings[ENDED_BY_UNWINDING] == 1 && TOTALS(A).endings[ENDED_BY_RETURN] == 1);
    assert_true(TOTALS(B).endings[ENDED_BY_UNWINDING] == 1 && TOTALS(A).total_ns == 30);
}

TEST(a_coroutine_resumes_on_another_thread)
{
    BENCH;
    AT(ENTER, A, 0);
    send(&bench, 0, EVENT_SWITCH, NO_FUNCTION, TOP - 64, TOP + 4096);
    send(&bench, 0, EVENT_ENTER, B, TOP + 4000, 0);
    send(&bench, 0, EVENT_SWITCH, NO_FUNCTION, TOP + 3900, TOP - 64);
    send(&bench, 1, EVENT_SWITCH, NO_FUNCTION, TOP / 2, TOP + 3900);
    send(&bench, 1, EVENT_RETURN, B, TOP + 4000, 0);
    AT(RETURN, A, 0);
    assert_true(TOTALS(A).endings[ENDED_BY_RETURN] == 1 && TOTALS(B).endings[ENDED_BY_RETURN] == 1);
    assert_true(TOTALS(B).total_ns == 30 && TOTALS(B).self_ns == 20);
}

static uint64_t random_sp(uint64_t *seed)
{
    static const uint64_t bases[] = {TOP, TOP, TOP, TOP + 8192, TOP / 2, 0, UINT64_MAX - 40};
    return bases[random_below(seed, COUNT_OF(bases))] + 8 * random_below(seed, 8);
}

static void send_nonsense(struct bench *bench, uint64_t *seed)
{
    size_t thread = random_below(seed, THREADS);
    enum event_kind kind = random_below(seed, 3) ? random_below(seed, EVENT_THREAD_BEGINS) : EVENT_ENTER;
    kind = kind == EVENT_LINE ? EVENT_RETURN : kind; /* the catalog has no lines */
    bool named = kind == EVENT_ENTER || kind == EVENT_HOOK_ENTER || random_below(seed, 4);
    send(bench, thread, kind, named ? random_below(seed, FUNCTIONS) : NO_FUNCTION, random_sp(seed), random_sp(seed));
    uint64_t chance = random_below(seed, 60), sp = random_sp(seed);
    if (chance == 0) {
        bench->threads[thread].signal_stack = (struct span){sp, sp + 32};
    } else if (chance == 1) {
        send(bench, thread, EVENT_THREAD_ENDS, NO_FUNCTION, 0, 0);
        send(bench, thread, EVENT_THREAD_BEGINS, NO_FUNCTION, 0, 0);
    } else if (chance == 2) {
        calls_catch_up(bench->calls, bench->now_ns + (1 << 30));
    } else if (chance == 3) {
        bench->now_ns -= 15;
    }
}

TEST(nonsense_does_no_harm)
{
    for (uint64_t round = 0; round < 600; round++) {
        uint64_t seed = round;
        CLEANUP(end) struct bench bench;
        begin(&bench, (struct call_options){round % 5, round % 3 * 20, .take_row = round % 4 ? count_row : NULL});
        for (int i = 0; i < 1000; i++)
            send_nonsense(&bench, &seed);
        assert_true(bench.rows || round % 4 == 0);
    }
}

RUN_TESTS(cmocka_unit_test(recursion_counts_its_time_once),
          cmocka_unit_test(a_tail_call_lasts_until_its_target_returns),
          cmocka_unit_test(lazy_binding_does_not_end_a_tail_call),
          cmocka_unit_test(an_outer_exit_unwinds_the_inner_frames),
          cmocka_unit_test(a_coroutine_resumes_on_another_thread), cmocka_unit_test(nonsense_does_no_harm))
