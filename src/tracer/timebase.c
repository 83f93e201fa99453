#include "tracer/timebase.h"

#include "arch/arch.h"
#include "base/clock.h"
#include "base/text.h"

/* Reads both clocks at once, as nearly as a few tries allow. */
static void read_both(uint64_t *cycles, uint64_t *ns)
{
    uint64_t best = UINT64_MAX;
    for (int i = 0; i < 8; i++) {
        uint64_t before = arch_cycles(), now = now_ns(), width = arch_cycles() - before;
        if (width < best) {
            best = width;
            *cycles = before + width / 2;
            *ns = now;
        }
    }
}

struct timebase timebase_monotonic(const struct timebase *timebase)
{
    return (struct timebase){false, timebase->origin_ns, timebase->origin_ns, UINT64_C(1) << 32};
}

void timebase_init(struct timebase *timebase)
{
    const char *choice = getenv("SONDE_CLOCK");
    *timebase = (struct timebase){.cycles = !(choice && equal(choice, "monotonic")) && arch_cycles_are_sound(),
                                  .origin_ns = now_ns()};
    if (timebase->cycles)
        read_both(&timebase->origin, &timebase->origin_ns);
    else
        *timebase = timebase_monotonic(timebase);
}

void timebase_calibrate(struct timebase *timebase)
{
    if (timebase->scale)
        return;
    for (uint64_t passed; (passed = now_ns() - timebase->origin_ns) < 2 * MILLISECOND;)
        sleep_ns(2 * MILLISECOND - passed);
    uint64_t cycles = 0, ns = 0;
    read_both(&cycles, &ns);
    timebase->scale = ((unsigned __int128)(ns - timebase->origin_ns) << 32) / MAX(cycles - timebase->origin, 1);
}

uint64_t timebase_now(const struct timebase *timebase)
{
    return (timebase->cycles ? arch_cycles() : now_ns()) - timebase->origin;
}
