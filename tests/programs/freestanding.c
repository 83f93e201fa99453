/* No C library, and no thread pointer. For each byte of input it calls tick(), and it echoes the result. */
static long call(long number, long a, const void *b, long c)
{
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return number;
}

__attribute__((noipa)) long tick(long byte)
{
    return byte >= 'a' && byte <= 'z' ? byte - 'a' + 'A' : byte;
}

__attribute__((force_align_arg_pointer)) void _start(void)
{
    call(1, 1, "ready\n", 6);
    for (char byte = 0; call(0, 0, &byte, 1) == 1; call(1, 1, &byte, 1))
        byte = (char)tick(byte);
    call(231, 7, 0, 0);
}
