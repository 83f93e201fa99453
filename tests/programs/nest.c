/* Calls with a known shape and known least times. Each line of input names one of them. */
#include "step.h"

#define APART __attribute__((noinline, optimize("no-optimize-sibling-calls")))

static volatile long sink;

APART void leaf(void)
{
    sink++;
}

APART void middle(void)
{
    leaf();
    leaf();
}

APART void outer(void)
{
    middle();
    leaf();
}

APART void nap(int milliseconds)
{
    usleep(1000 * milliseconds);
}

APART void slow(void)
{
    leaf();
    nap(200);
}

APART void recurse(int depth)
{
    if (depth)
        recurse(depth - 1);
    else
        nap(20);
}

APART void wait_inside(void)
{
    char line[LINE_SIZE];
    say("waiting");
    hear(line);
    leaf();
}

APART void wait_outside(void)
{
    wait_inside();
    middle();
}

APART void many(long count)
{
    while (count--)
        leaf();
}

/* Its name is: odd, an escape sequence, an angle bracket, and a byte that is no UTF-8. */
void oddly_named(void) __asm__("\"odd\033[31m<\377\"");
APART void oddly_named(void)
{
    sink++;
}

int main(void)
{
    say("ready");
    for (char line[LINE_SIZE]; hear(line); say("done")) {
        if (!strcmp(line, "outer"))
            outer();
        else if (!strcmp(line, "slow"))
            slow();
        else if (!strcmp(line, "recurse"))
            recurse(9);
        else if (!strcmp(line, "wait"))
            wait_outside();
        else if (!strcmp(line, "odd"))
            oddly_named();
        else if (!strcmp(line, "exit"))
            exit(7);
        else
            many(strtol(line, NULL, 10));
    }
    return 0;
}
