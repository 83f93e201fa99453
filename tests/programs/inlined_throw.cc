// An exception that leaves an inlined function, again and again.
static volatile int three = 3;

extern "C" __attribute__((noinline)) void thrower()
{
    if (three)
        throw 1;
}

extern "C" inline __attribute__((always_inline)) void passing()
{
    thrower();
}

extern "C" __attribute__((noinline)) void catcher()
{
    for (int i = 0; i < three; i++) {
        try {
            passing();
        } catch (int) {
        }
    }
}

int main()
{
    catcher();
    catcher();
}
