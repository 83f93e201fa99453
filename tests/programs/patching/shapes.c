/* The shapes that compilers give to functions. Each is called `number` times, unless it says otherwise. */
#include "serve.h"

static volatile long sink;

KEPT void nothing(void)
{
    __asm__ volatile("");
}
KEPT long identity(long x)
{
    return OPAQUE(x);
}
KEPT long fib(long n)
{
    return n < 2 ? n : OPAQUE(fib(n - 1)) + OPAQUE(fib(n - 2));
}
KEPT __attribute__((cold)) long rare(long x)
{
    return sink += x;
}

KEPT long with_cold_part(long x)
{
    if (x % 10 == 0)
        return OPAQUE(rare(x)) * 3 + sink;
    return x + 1;
}

KEPT void loop_at_start(volatile long *counter)
{
    while (--*counter > 0)
        continue;
}

KEPT long dense_switch(long x, long y)
{
    switch (x & 7) {
    case 0:
        return y + 1;
    case 1:
        y *= 3; /* falls through */
    case 2:
        y ^= 5; /* falls through */
    case 3:
        return y;
    case 4:
        return y << 2;
    case 5:
        return y / 7;
    case 6:
        return -y;
    default:
        return 0;
    }
}

/* Without PIE, its table leads back to its first instruction. */
KEPT void switch_in_loop(const unsigned char *volatile *code)
{
    for (;;) {
        switch (*(*code)++) {
        case 0:
            continue;
        case 1:
            sink += 1;
            break;
        case 2:
            sink ^= 2;
            break;
        case 3:
            sink *= 3;
            break;
        case 4:
            sink -= 4;
            break;
        case 5:
            return;
        default:
            __builtin_unreachable();
        }
    }
}

KEPT long computed_goto(const unsigned char *code, long x)
{
    static const void *const labels[] = {&&skip, &&add, &&flip, &&twice, &&add, &&end};
#ifdef __CET__ /* or two landing marks would follow each other */
    x += 2;
#endif
skip:
    goto *labels[*code++];
add:
    x++;
flip:
    x ^= 9;
    goto *labels[*code++];
twice:
    x *= 2;
    goto *labels[*code++];
end:
    return x;
}

KEPT long label_differences(const unsigned char *code, long x)
{
    static const int offsets[] = {&&add - &&add,   &&flip - &&add, &&twice - &&add,
                                  &&twice - &&add, &&add - &&add,  &&end - &&add};
#ifdef __CET__
    x += 2;
#endif
add:
    x++;
flip:
    x ^= 9;
    goto *(&&add + offsets[*code++]);
twice:
    x *= 2;
    goto *(&&add + offsets[*code++]);
end:
    return x;
}

KEPT long variable_array(long n)
{
    long sum = 0;
    for (long i = 1; i < 4; i++) {
        volatile char bytes[n % 50 + i];
        bytes[0] = i;
        sum += OPAQUE(identity(bytes[0])); /* three more calls */
    }
    return sum;
}

static long work(const char *word, long number)
{
    static const unsigned char code[] = {0, 1, 0, 0, 2, 3, 4, 0, 5};
    long sum = fib(10); /* 177 calls */
    for (long i = 0; i < number; i++) {
        volatile long counter = 5;
        const unsigned char *volatile next = code;
        nothing();
        loop_at_start(&counter);
        switch_in_loop(&next);
        sum += identity(i) + with_cold_part(i) + dense_switch(i, sum & 255) + variable_array(i);
        sum += computed_goto(code, i) + label_differences(code, i);
        sink &= 255;
    }
    return sum + sink;
}
