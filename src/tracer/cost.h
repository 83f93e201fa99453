/* What one probe costs on this machine. */
#pragma once

#include <stdint.h>

/* In picoseconds, or 0 if it cannot be measured. It runs a trampoline and a private copy of the agent inside sonde, for
 * about a millisecond. No target has had any part in that code or its memory. */
uint64_t measure_probe_cost(void);
