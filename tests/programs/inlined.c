/* Inlined functions, for -finstrument-functions. With OWN_HOOKS, the program brings its own hooks. */
#define INLINED static inline __attribute__((always_inline))
#define CALLED static __attribute__((noinline))

static volatile int three = 3, sum;

#ifdef OWN_HOOKS
static void *volatile last_entered, *volatile last_left;

__attribute__((no_instrument_function, noinline)) void __cyg_profile_func_enter(void *function, void *caller)
{
    last_entered = function;
}

__attribute__((no_instrument_function, noinline)) void __cyg_profile_func_exit(void *function, void *caller)
{
    last_left = function;
}
#endif

/* gcc makes a clone of it. */
CALLED void leaf(int unused, int constant)
{
    sum += constant;
}

INLINED void inner(void)
{
    leaf(0, 1);
}

INLINED void outer(void)
{
    for (int i = 0; i < three; i++)
        inner();
}

CALLED void recursive(int level);

INLINED void descend(int level)
{
    recursive(level - 1);
}

CALLED void recursive(int level)
{
    if (level)
        descend(level);
}

int main(void)
{
    outer();
    recursive(three - 1);
    return 0;
}
