// C++ functions for sonde lines. Tests find a line by the comment at its end.
#include <coroutine>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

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

template <typename T> struct till {
    APART T add_up(T n)
    {
        T sum = 0;
        for (T i = 0; i < n; i++) {
            sum += sink;
            sink = i; /* in a template's loop */
        }
        return sum;
    }
};

APART long tally(const std::vector<int> &items)
{
    std::map<int, std::string> seen;
    for (int item : items)
        seen[item] += "a"; /* tallies */
    long size = seen.size();
    return size; /* before destructors */
} /* destructors */

struct task {
    struct promise_type {
        task get_return_object()
        {
            return {std::coroutine_handle<promise_type>::from_promise(*this)};
        }
        std::suspend_always initial_suspend()
        {
            return {};
        }
        std::suspend_always final_suspend() noexcept
        {
            return {};
        }
        void unhandled_exception()
        {
        }
    };
    std::coroutine_handle<> handle;
};

APART task patient()
{
    for (;;) {
        sink = 6; /* resumed */
        co_await std::suspend_always();
    }
}
} // namespace shop

int main()
{
    say("ready");
    for (char line[LINE_SIZE]; hear(line); say("done")) {
        for (long i = 0; i < strtol(line, nullptr, 10); i++) {
            sink = shop::scale(i) + shop::scale(i + 1) + (long)shop::scale((double)i);
            sink = shop::largest(i, 3L) + (long)shop::largest((double)i, 2.0);
            sink = shop::till<long>().add_up(i) + shop::tally({1, 2, 3, (int)i});
            shop::task task = shop::patient();
            for (int round = 0; round < 3; round++)
                task.handle.resume();
            task.handle.destroy();
            try {
                sink = shop::risky(i);
            } catch (const std::range_error &) {
                sink = 0;
            }
        }
    }
}
