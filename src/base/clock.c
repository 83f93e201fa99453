#include "base/clock.h"

#include <time.h>

#include "base/text.h"

uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

void sleep_ns(uint64_t ns)
{
    nanosleep(&(struct timespec){.tv_sec = (time_t)(ns / SECOND), .tv_nsec = (long)(ns % SECOND)}, NULL);
}

struct error *parse_duration(const char *text, uint64_t *ns)
{
    static const struct {
        const char *name;
        double ns;
    } units[] = {{"ns", 1}, {"us", 1e3}, {"µs", 1e3},   {"ms", 1e6}, {"s", 1e9},
                 {"", 1e9}, {"m", 6e10}, {"min", 6e10}, {"h", 36e11}};
    char *unit;
    double number = strtod(text, &unit);
    bool plain = unit > text && strspn(text, "0123456789.") == (size_t)(unit - text);
    for (size_t i = 0; plain && i < COUNT_OF(units); i++) {
        if (!equal(unit, units[i].name))
            continue;
        if (number * units[i].ns > 1e18)
            return error_new("the duration '%s' is too long: the limit is 30 years", text);
        *ns = (uint64_t)(number * units[i].ns + 0.5);
        return NULL;
    }
    return error_remedy(error_new("'%s' is not a duration", text),
                        "write a number and a unit (ns, us, ms, s, m or h), such as 500ms");
}
