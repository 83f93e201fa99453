/* The monotonic clock, and durations as people write them. */
#pragma once

#include "base/error.h"

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)

uint64_t now_ns(void);
/* A signal ends it early. */
void sleep_ns(uint64_t ns);

/* A number with a unit of ns, us, ms, s, m or h, such as "1.5s". A bare number is seconds. */
MUST_CHECK struct error *parse_duration(const char *text, uint64_t *ns);
