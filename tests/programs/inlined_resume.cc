// Inlined functions that are left by an exception and by longjmp, with more calls after them.
#include <csetjmp>
#include <cstdio>

#define INLINED extern "C" inline __attribute__((always_inline))

static volatile int one = 1;
static std::jmp_buf back;

INLINED void step_throw()
{
    if (one)
        throw 1;
}

extern "C" __attribute__((noinline)) void leap()
{
    std::longjmp(back, 1);
}

INLINED void step_leap()
{
    std::puts("last words");
    leap();
}

INLINED void step_on()
{
    one = 1;
}

INLINED void step_catch()
{
    try {
        step_throw();
    } catch (int) {
        step_on();
    }
}

int main()
{
    step_catch();
    if (!setjmp(back))
        step_leap();
    step_on();
}
