/* gcc drops the result of untouched(), and keeps a value of the caller's in its register. */
static volatile long seven = 7, sink;

static __attribute__((noinline)) long untouched(long a)
{
    sink = a;
    return a + 1;
}

int main(void)
{
    long kept;
    __asm__ volatile("mov $99, %0" : "=a"(kept));
    untouched(seven);
    __asm__ volatile("mov %1, %0" : "=m"(sink) : "a"(kept));
    return 0;
}
