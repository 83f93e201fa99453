/* Works at the bottom of a few stacks. Each line is a number of milliseconds to work for. The answer is the share of
 * that time, in percent, for which the thread was held up: a step that takes far longer than usual was interrupted.
 * That is much steadier than comparing the speed of two runs. The argument is a number of threads that only sleep. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    HELD_UP_NS = 1000
};

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static __attribute__((noinline)) long step(long depth)
{
    volatile char frame[128];
    frame[0] = 0;
    return (depth ? step(depth - 1) : now_ns()) + frame[0];
}

static double work(long ns)
{
    long start = now_ns(), last = start, lost = 0;
    for (long i = 0; last - start < ns; i++) {
        long now = step(20 + i % 8);
        lost += now - last > HELD_UP_NS ? now - last : 0;
        last = now;
    }
    return 100.0 * (double)lost / (double)(last - start);
}

static void *sleeper(void *unused)
{
    pause();
    return unused;
}

int main(int argc, char **argv)
{
    for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 0; left > 0; left--)
        pthread_create(&(pthread_t){0}, NULL, sleeper, NULL);
    setlinebuf(stdout);
    puts("ready");
    for (char line[64]; fgets(line, sizeof line, stdin);)
        printf("%f\n", work(strtol(line, NULL, 10) * 1000000));
}
