/* A function that does next to nothing. */
#include "rounds.h"

static const volatile long table[] = {2, 3, 5, 7};

__attribute__((noinline)) long step(long value)
{
    return value * 5 + table[value & 3];
}

int main(void)
{
    return time_rounds(step);
}
