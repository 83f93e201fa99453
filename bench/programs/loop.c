/* For each number on standard input, calls step() that many times, and prints the nanoseconds that a call took. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

__attribute__((noinline)) long step(long value, const volatile long *table)
{
    return value * 5 + table[value & 3];
}

int main(void)
{
    static const volatile long table[] = {2, 3, 5, 7};
    long value = 0;
    puts("ready");
    for (char line[32]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin);) {
        long count = strtol(line, NULL, 10);
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        for (long i = 0; i < count; i++)
            value ^= step(i, table);
        clock_gettime(CLOCK_MONOTONIC, &end);
        printf("%f\n",
               ((double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec)) / (double)count);
    }
    return value == 1;
}
