/* Calls each function of awkward.S `number` times. */
#include "serve.h"

typedef int function(long);
function loop_at_0, loop_at_1, loop_at_2, loop_at_3, loop_at_4, marked, table_to_start, offset_from_label, host,
    intruder, runs_on, run_into, reads_text, data_inside, bare_1, bare_2, bare_3, bare_4, padded_1, padded_2, padded_3,
    padded_4, only_ret_by_pointer, tail_if_odd, ping, direct_loop_at_1;

static long work(const char *word, long number)
{
    static function *const volatile functions[] = {loop_at_0, loop_at_1,      loop_at_2,         loop_at_3,  loop_at_4,
                                                   marked,    table_to_start, offset_from_label, host,       intruder,
                                                   runs_on,   reads_text,     data_inside,       tail_if_odd};
    static function *const volatile tiny[] = {padded_1, padded_2, padded_3, padded_4, only_ret_by_pointer};
    if (is(word, "ping"))
        return ping(number);
    long sum = 0;
    for (long i = 0; i < number; i++) {
        for (size_t j = 0; j < sizeof functions / sizeof *functions; j++)
            sum = (sum * 3 + functions[j](i)) % 1000003;
        for (size_t j = 0; j < sizeof tiny / sizeof *tiny; j++)
            tiny[j](i);
        bare_1(i), bare_2(i), bare_3(i), bare_4(i), direct_loop_at_1(i);
    }
    return sum + *(const volatile unsigned *)functions[5]; /* the landing mark must stay */
}
