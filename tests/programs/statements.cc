// C++ functions for sonde lines. Tests find a line by the comment at its end.
#include <stdexcept>

#include "step.h"

#define APART __attribute__((noinline))

static volatile long sink;

namespace shop
{
APART long scale(long x)
{
    sink = x; /* long */
    return 3 * x;
}

APART double scale(double x)
{
    sink = 1; /* double */
    return x / 2;
}

template <typename T> APART T largest(T a, T b)
{
    sink = 2; /* template */
    return a > b ? a : b;
}

APART void check(long x)
{
    if (x % 4 == 0)
        throw std::range_error("four");
}

APART long risky(long x)
{
    auto note = [](long value) {
        sink = value; /* lambda */
    };
    note(x);  /* calls lambda */
    check(x); /* may throw */
    sink = 5; /* survived */
    return x;
}
} // namespace shop

int main()
{
    say("ready");
    for (char line[LINE_SIZE]; hear(line); say("done")) {
        for (long i = 0; i < strtol(line, nullptr, 10); i++) {
            sink = shop::scale(i) + shop::scale(i + 1) + (long)shop::scale((double)i);
            sink = shop::largest(i, 3L) + (long)shop::largest((double)i, 2.0);
            try {
                sink = shop::risky(i);
            } catch (const std::range_error &) {
                sink = 0;
            }
        }
    }
}
