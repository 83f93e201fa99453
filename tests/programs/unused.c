/* clang passes nothing for a parameter that a function in the same file does not use. */
static volatile int seven = 7;

__attribute__((noinline)) int ignores(int unused, int used)
{
    return used * seven;
}

__attribute__((noinline)) int jumps(int used)
{
    return ignores(12345, used);
}

int main(void)
{
    return jumps(seven) - 49;
}
