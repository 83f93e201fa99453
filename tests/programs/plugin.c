/* A library with a constructor. With -DOTHER it has other code, under other names, in the same amount of memory. */
#ifdef OTHER
#define plugin_step other_step
#define plugin_start other_start
#define FACTOR 7
__attribute__((noipa)) long other_padding(long value)
{
    return value * value / 3;
}
#else
#define FACTOR 3
#endif

static long base;

__attribute__((noipa)) long plugin_step(long value)
{
    return value * FACTOR + base;
}

__attribute__((noipa, constructor)) void plugin_start(void)
{
    base = 1000 + FACTOR;
}

long plugin_work(long count)
{
    long sum = 0;
    for (long i = 0; i < count; i++)
        sum += plugin_step(i);
    return sum;
}
