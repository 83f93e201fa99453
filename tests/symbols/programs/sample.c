/* Functions with parameters of every kind. It is read, and never run. */
#include <stdlib.h>
#include <sys/sdt.h>

#include "shapes.h"

KEEP unsigned long numbers(int a, uint8_t b, bool c, char d, float e, double f, long double g)
{
    mark(a + b + c + d);
    return e + f + g;
}

KEEP const char *pointers(const char *text, char **list, const struct point *point, int (*call)(int), void *any)
{
    mark((long)list + point->id + call(1) + (long)any);
    return text;
}

KEEP struct point records(struct point point, union either either, struct flags flags, struct tight tight,
                          struct large large)
{
    mark(either.whole[0] + flags.high + tight.value + large.words[3]);
    return point;
}

KEEP void oddities(enum colour colour, quad vector, _Complex float pair, __int128 wide)
{
    mark(colour + (long)vector[1] + (long)__real__ pair + (long)wide);
}

KEEP long many(long a, long b, long c, long d, long e, long f, long g, long h)
{
    DTRACE_PROBE2(sample, many, a, 7);
    return a + b + c + d + e + f + g + h;
}

KEEP int variadic(const char *format, ...)
{
    return *format;
}

KEEP long pinned(register long kept)
{
    sink = rand();
    return kept;
}

KEEP long with_cold_part(long value)
{
    if (value == sink) {
        mark(value * 3);
        abort();
    }
    return value;
}

static KEEP long specialised(long unused, long fixed, long used)
{
    for (long i = 0; i < used; i++)
        mark(fixed * i);
    return used;
}

int main(int count, char **arguments)
{
    return specialised(count, 42, count) + specialised(1, 42, (long)arguments);
}
