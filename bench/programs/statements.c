/* A function of several short lines. */
#include "rounds.h"

static volatile long cells[4];

__attribute__((noinline)) long mix(long value)
{
    for (int i = 0; i < 8; i++) {
        cells[0] = value + i;
        cells[1] = cells[2] ^ value;
        if (i & 1)
            cells[2] = cells[3] + 3;
        cells[3] = value * 5;
    }
    return cells[1];
}

int main(void)
{
    return time_rounds(mix);
}
