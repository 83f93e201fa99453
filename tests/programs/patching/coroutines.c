/* Four coroutines each yield `number` times from inside step(). Their stacks lie side by side: in static memory, or for
 * "inside" within the caller's frame. For "threads", each is resumed by a new thread every time.
 * -DBY_HAND switches with its own assembly, and -DBY_LONGJMP with _longjmp. */
#include <pthread.h>
#include <setjmp.h>
#include <ucontext.h>

#include "serve.h"

enum {
    COROUTINES = 4,
    STACK_SIZE = 32 << 10
};

struct context {
    ucontext_t saved;
    jmp_buf place;
    int started;
    void *sp;
};

static struct context scheduler, contexts[COROUTINES], *running;
static long rounds, total;

#ifdef BY_HAND
void transfer(void **from, void **to);
__asm__(".text; .type transfer, @function; transfer:"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15; mov %rsp, (%rdi); mov (%rsi), %rsp;"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret; .size transfer, . - transfer");
#endif

KEPT void switch_to(struct context *from, struct context *to)
{
#if defined BY_HAND
    transfer(&from->sp, &to->sp);
#elif defined BY_LONGJMP
    from->started = 1;
    if (!_setjmp(from->place))
        to->started ? _longjmp(to->place, 1) : (void)swapcontext(&from->saved, &to->saved);
#else
    swapcontext(&from->saved, &to->saved);
#endif
    __asm__ volatile("");
}

KEPT long leaf(long x)
{
    return OPAQUE(x + 1);
}

KEPT long step(long x)
{
    switch_to(running, &scheduler);
    return OPAQUE(leaf(x));
}

KEPT void body(void)
{
    for (long i = 0; i < rounds; i++) {
        long result = step(i);
        total = total * 3 % 1000003 + result;
    }
}

static void start(void)
{
    body();
    switch_to(running, &scheduler);
}

KEPT void *resume(void *context)
{
    running = context;
    switch_to(&scheduler, running);
    return NULL;
}

static void prepare(struct context *context, char *stack)
{
    context->started = 0;
    getcontext(&context->saved);
    context->saved.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
    makecontext(&context->saved, start, 0);
#ifdef BY_HAND
    void **top = (void **)(stack + STACK_SIZE);
    top[-2] = start;
    context->sp = top - 8;
#endif
}

static long work(const char *word, long number)
{
    static _Alignas(16) char outside[COROUTINES][STACK_SIZE];
    _Alignas(16) char inside[COROUTINES][STACK_SIZE];
    rounds = number;
    for (int i = 0; i < COROUTINES; i++)
        prepare(&contexts[i], is(word, "inside") ? inside[i] : outside[i]);
    for (long turn = 0; turn < (number + 1) * COROUTINES; turn++) {
        pthread_t thread;
        if (!is(word, "threads"))
            resume(&contexts[turn % COROUTINES]);
        else if (pthread_create(&thread, NULL, resume, &contexts[turn % COROUTINES]) == 0)
            pthread_join(thread, NULL);
    }
    return total;
}
