/* Leaves three frames by a long jump, `number` times: plainly, or out of a signal handler on either stack. */
#include <setjmp.h>
#include <signal.h>

#include "serve.h"

static sigjmp_buf escape;
static volatile int by_signal;

KEPT void on_signal(int number)
{
    siglongjmp(escape, 1);
}

KEPT long dive(long depth)
{
    if (depth > 1)
        return OPAQUE(dive(depth - 1)) + 1;
    if (by_signal)
        return OPAQUE(raise(SIGUSR1));
    if (depth == 1)
        siglongjmp(escape, 1);
    return 0;
}

KEPT long after(long x)
{
    return OPAQUE(x);
}

/* Its frame lies below all that were left, so only the jump itself shows that they are gone. */
KEPT long deep_caller(long x)
{
    volatile char room[2000];
    room[x % 2000] = 1;
    return OPAQUE(after(x)) + room[x % 2000];
}

KEPT long catcher(long x)
{
    if (!sigsetjmp(escape, by_signal))
        dive(3);
    return OPAQUE(deep_caller(x));
}

static long work(const char *word, long number)
{
    static char far[1 << 16];
    char near[1 << 16];
    stack_t stack = {.ss_sp = is(word, "near") ? near : far, .ss_size = sizeof far};
    sigaltstack(&stack, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = is(word, "signal") ? 0 : SA_ONSTACK},
              NULL);
    by_signal = !is(word, "plain");
    long sum = 0;
    for (long i = 0; i < number; i++)
        sum += catcher(i);
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    return sum;
}
