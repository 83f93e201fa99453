// Throws through three frames with destructors, and again from a handler, `number` times.
#include <stdexcept>

#include "serve.h"

static long destroyed;

struct Guard {
    KEPT ~Guard()
    {
        destroyed = OPAQUE(destroyed + 1);
    }
};

namespace app
{
template <typename T> KEPT T twice(T x)
{
    return OPAQUE(x) * 2;
}
} // namespace app

extern "C" {
KEPT long dive(long depth)
{
    Guard guard;
    if (depth == 1)
        throw std::runtime_error("bottom");
    return depth ? OPAQUE(dive(depth - 1)) : 0;
}

KEPT long rethrower()
{
    try {
        return dive(3);
    } catch (const std::logic_error &) {
        return -1;
    } catch (...) {
        throw;
    }
}

KEPT long after(long x)
{
    return OPAQUE(x);
}

KEPT long deep_caller(long x)
{
    volatile char room[2000];
    room[x % 2000] = 1;
    return OPAQUE(after(x)) + room[x % 2000];
}

KEPT long catcher(long x)
{
    try {
        return rethrower();
    } catch (const std::exception &error) {
        return deep_caller(x) + error.what()[0];
    }
}
}

static long work(const char *, long number)
{
    long sum = 0;
    for (long i = 0; i < number; i++)
        sum += catcher(i) + app::twice(i) + app::twice<int>(1);
    return sum + destroyed;
}
