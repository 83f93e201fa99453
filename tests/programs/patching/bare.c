/* No C library and no thread pointer. Answers each line with a letter, after 100 calls of step(). */
static long call(long number, long fd, const char *bytes, long size)
{
    __asm__ volatile("syscall" : "+a"(number) : "D"(fd), "S"(bytes), "d"(size) : "rcx", "r11", "memory");
    return number;
}

__attribute__((noinline)) long step(long x)
{
    __asm__ volatile("" : "+r"(x));
    return x * 5 % 23;
}

__attribute__((force_align_arg_pointer)) void _start(void)
{
    enum {
        READ = 0,
        WRITE = 1,
        EXIT = 60
    };
    char line[64] = "";
    call(WRITE, 1, "ready\n", 6);
    for (long x = 1; call(READ, 0, line, sizeof line) > 0;) {
        for (int i = 0; i < 100; i++)
            x = step(x);
        call(WRITE, 1, (char[]){'a' + x, '\n'}, 2);
    }
    call(EXIT, 0, line, 0);
}
