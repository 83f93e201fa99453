/* Tail calls of every kind that a compiler makes. Each leads to a call of inner(). */
#include "serve.h"

KEPT int inner(const void *a, const void *b)
{
    return OPAQUE(*(const int *)a - *(const int *)b);
}
KEPT long target(long x)
{
    return OPAQUE(inner(&x, &x)) + x;
}
KEPT long hop(long x)
{
    return target(x + 1);
}
KEPT long direct(long x)
{
    return hop(x * 2);
}
KEPT long indirect(long x, long (*next)(long))
{
    return next(x + 1);
}
KEPT void to_library(int pair[2])
{
    qsort(pair, 2, sizeof *pair, inner);
}
KEPT size_t to_ifunc(const char *text)
{
    return strlen(text);
}

static long work(const char *word, long number)
{
    long sum = 0;
    long (*volatile next)(long) = target;
    for (long i = 0; i < number; i++) {
        int pair[] = {5, i};
        to_library(pair);
        sum += direct(i) + indirect(i, next) + pair[0] + to_ifunc(word);
    }
    return sum;
}
