/* Turns the times in records into nanoseconds since the trace began. */
#pragma once

#include "abi/record.h"
#include "base/memory.h"

struct timebase {
    bool cycles;     /* records hold the processor's counter, not CLOCK_MONOTONIC */
    uint64_t origin; /* in the records' unit */
    uint64_t origin_ns;
    uint64_t scale; /* nanoseconds a unit, times 2^32; 0 until it is calibrated */
};

/* Starts now. SONDE_CLOCK=monotonic in the environment rules the counter out. */
void timebase_init(struct timebase *timebase);
/* Measures the counter's rate, once. It waits if less than 2 ms have passed since the start. */
void timebase_calibrate(struct timebase *timebase);
/* The same start, for records that hold CLOCK_MONOTONIC. */
struct timebase timebase_monotonic(const struct timebase *timebase);
/* Units since the start. */
uint64_t timebase_now(const struct timebase *timebase);

static inline uint64_t timebase_since_start(const struct timebase *timebase, uint64_t record_time)
{
    return (record_time - timebase->origin) & ((UINT64_C(1) << RECORD_TIME_BITS) - 1);
}

static inline uint64_t timebase_to_ns(const struct timebase *timebase, uint64_t units)
{
    return (unsigned __int128)units * timebase->scale >> 32;
}
