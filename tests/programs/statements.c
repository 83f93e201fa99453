/* Functions for sonde lines. Tests find a line by the comment at its end. Each line of input is a count of rounds. */
#include <pthread.h>

#include "step.h"

#define APART __attribute__((noinline))

static volatile long sink;

APART long branches(long n)
{
    long sum = 0; /* start */
    for (long i = 0; i < n; i++) {
        sink = i; /* body */
        if (i % 3 == 0) {
            sink = sum; /* third */
            continue;
        }
        switch (i % 8) {
        case 1:
            sum += sink * 7; /* one */
            break;
        case 2:
            sink = 9; /* two */
            break;
        case 4:
        case 5:
            sum ^= sink + sink; /* four */
            break;
        case 6:
            sink = sink + 5; /* six */
            break;
        case 7:
            sum -= sink / 3; /* seven */
            break;
        default:
            sum += 1;
        }
    }
    return sum; /* end */
}

static inline __attribute__((always_inline)) long twice(long x)
{
    sink = x; /* twice */
    if (x & 1)
        sink = -x; /* odd */
    return 2 * x;
}

static inline __attribute__((always_inline)) void doze(void)
{
    usleep(2000);
}

APART long user(long x)
{
    long sum = twice(x);     /* first copy */
    sum += twice(x + 1);     /* second copy */
    doze();                  /* inlined sleep */
    usleep(2 * twice(1000)); /* sleep after a copy */
    return sum;
}

APART long descend(long depth)
{
    if (depth)
        sink += descend(depth - 1); /* recursive */
    usleep(1000);                   /* unwinding */
    return depth;
}

__attribute__((cold, noinline)) void complain(long x)
{
    sink = x;
}

/* gcc -O2 inlines the test, makes the rest a clone that takes no `unused`, and moves the complaint to a cold part. */
static long cloned(const long *value, long unused)
{
    (void)unused;
    if (*value % 2) /* test */
        return 0;
    sink += *value; /* rest */
    if (*value == 4) {
        complain(*value); /* cold */
        sink += 3;
    }
    for (int i = 0; i < 3; i++) {
        sink = sink * 3 + getpid();
        sink = sink / 5 + getppid();
        sink = sink % 7 + (long)getuid() + getgid() + geteuid() + getegid();
    }
    return sink & 1;
}

APART long uses_clone(long x)
{
    long y = x + 1, z = x + 2;
    return cloned(&x, 1) + cloned(&y, 1) + cloned(&z, 1);
}

/* That instruction is never moved, so the second has no room for a probe, neither at it nor before it. */
APART void cramped(void)
{
    __asm__ volatile("xor %%eax, %%eax; xor %%ecx, %%ecx; nop; cpuid" ::: "rax", "rbx", "rcx", "rdx"); /* roomy */
    __asm__ volatile("cpuid" ::: "rax", "rbx", "rcx", "rdx");                                          /* cramped */
    sink = 1;                                                                                          /* after */
}

APART long bubble(long *items, long n)
{
    long swaps = 0;
    for (long i = 0; i + 1 < n; i++)
        if (items[i] > items[i + 1]) /* compares */
            swaps++;                 /* swaps */
    return swaps;
}

/* gcc -O2 unrolls the copy that has a constant, and loses the mark of its entry. */
static long gather(long n)
{
    long sum = 0;
    for (long i = 0; i < n; i++)
        sum += sink; /* gathers */
    return sum;
}

/* gcc -O2 inlines this into itself. */
static long climb(long n)
{
    if (n == 0)
        return 0;
    long below = climb(n - 1); /* climbs */
    usleep(1000);              /* rests */
    return below * sink + 1;
}

static long (*volatile onward)(long *, long) = bubble;

APART long hands_on(long n)
{
    static long items[] = {3, 1, 2, 5, 4};
    sink = gather(n) + gather(3);
    return onward(items, 5); /* hands on */
}

static void *worker(void *count)
{
    return (void *)branches((long)count);
}

int main(int argc, char **argv)
{
    (void)argv;
    say("ready");
    for (char line[LINE_SIZE]; hear(line); say("done")) {
        long n = strtol(line, NULL, 10); /* heard */
        cramped();
        sink = hands_on(n);
        pthread_t threads[4];
        for (int i = 0; i < 4; i++)
            pthread_create(&threads[i], NULL, worker, (void *)n);
        for (int i = 0; i < 4; i++)
            pthread_join(threads[i], NULL);
        for (long i = 0; i < 10 && argc == 1; i++)
            sink += user(i) + uses_clone(i);
        sink += argc == 1 ? descend(3) + climb(n + 5) : 0;
    }
    return 0;
}
