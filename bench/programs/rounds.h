/* Prints "ready". Then, for each number on standard input, calls a function that many times, and prints the
 * nanoseconds that a call took. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static inline __attribute__((always_inline)) int time_rounds(long (*function)(long))
{
    long value = 0;
    puts("ready");
    for (char line[32]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin);) {
        long count = strtol(line, NULL, 10);
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        for (long i = 0; i < count; i++)
            value ^= function(i);
        clock_gettime(CLOCK_MONOTONIC, &end);
        printf("%f\n",
               ((double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec)) / (double)count);
    }
    return value == -1;
}
