/* Calls functions with arguments and results of every kind. */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef __clang__
#define CALLED __attribute__((noinline, weak))
#else
#define CALLED __attribute__((noipa))
#endif

enum colour {
    RED = -1,
    GREEN,
    BLUE
};
struct mixed {
    double weight;
    int count;
};
struct pair {
    long first, second;
};
struct large {
    long items[5];
};
struct __attribute__((packed)) tight {
    char tag;
    int number;
};

static volatile int seven = 7;

CALLED int8_t integers(int8_t a, uint8_t b, short c, unsigned d, long e, uint64_t f)
{
    return a;
}
CALLED __int128 wide(__int128 a, int b)
{
    return a * b;
}
CALLED bool small(bool a, char b, char c)
{
    return !a;
}
CALLED float floats(float a, int b, double c)
{
    return a * 2;
}
CALLED enum colour colours(enum colour a, enum colour b)
{
    return BLUE;
}
CALLED const char *strings(const char *a, const char *b, const char *c, const char *d, void *e)
{
    return a + 2;
}
CALLED void stacked(int a, int b, int c, int d, int e, int f, char g, const char *h)
{
}
CALLED void doubles(double a, double b, double c, double d, double e, double f, double g, double h, float i, int j)
{
}
CALLED void structures(struct mixed a, int b, double c, struct large d, struct tight e, long double f, int g)
{
}
CALLED void no_room(int a, int b, int c, int d, int e, struct pair f, int g, int h)
{
}
CALLED struct large hidden(int a)
{
    return (struct large){{a}};
}
CALLED long double extended(int a)
{
    return a;
}
CALLED int variadic(const char *format, ...)
{
    return 1;
}
CALLED const char *untraced(const char *a)
{
    return a + 1;
}
CALLED const char *by_jump(const char *a)
{
    return untraced(a);
}
CALLED size_t by_library(const char *a)
{
    return strlen(a);
}

/* The compiler is free to change how these are called. */
static __attribute__((noinline)) int local_used(int unused, int constant, int a)
{
    return a * constant + seven;
}
static __attribute__((noinline)) int local_ignored(int a)
{
    return seven * 1000 + a;
}

int main(void)
{
    char lengthy[200] = "";
    memset(lengthy, 'x', sizeof lengthy - 1);
    integers(-128, 255, -2, 4000000000, INT64_MIN, UINT64_MAX);
    wide((__int128)1 << 100, -1);
    small(true, 'a', '\n');
    floats(0.1F, 2, -1e300);
    colours(RED, 9);
    strings("a\"b\n", NULL, (const char *)8, lengthy, (void *)0x1234);
    stacked(1, 2, 3, 4, 5, 6, 'g', "h");
    doubles(1, 2, 3, 4, 5, 6, 7, 8, 9.5F, 10);
    structures((struct mixed){1, 2}, 3, 4.5, (struct large){{5}}, (struct tight){6, 7}, 8, 9);
    no_room(1, 2, 3, 4, 5, (struct pair){6, 7}, 8, 9);
    hidden(1);
    extended(2);
    variadic("%d", 3);
    by_jump("jump");
    by_library("four");
    local_ignored(seven);
    return local_used(1, 3, seven) - 28;
}
